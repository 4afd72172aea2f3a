"""What an Installation remembers of earlier runs."""

from datetime import datetime

from pydantic import Field

from landscaper.api.meta.base import Model


class Installed(Model):
    snapshot: str = ""
    """The Secret with the last run that succeeded, if any has."""
    version: str = ""
    """The version of its blueprint."""
    hooks: tuple[str, ...] = ()
    """The hooks that have finished, each with the change that it ran for."""


class Revision(Model):
    number: int
    """Counts up from 1."""
    time: datetime
    """When it first succeeded."""
    snapshot: str
    """The Secret with its blueprint and imports."""
    content: str
    """The digest of those."""
    version: str = ""
    """The version of its blueprint."""
    sources: dict[str, str] = Field(default_factory=dict)
    """The revision of each Source that its items and descendants used."""
    changes: tuple[str, ...] = ()
    """What differed from the revision before."""


class Rollback(Model):
    revision: int
    """The revision that takes the place of the failed run."""
    cause: str
    """Why that run failed."""
    inputs: str
    """The digest of its inputs, which are not tried again."""
    snapshot: str
    """The Secret with them."""
    origin: str = ""
    """Identifies what was fetched for it."""
    sources: tuple[str, ...] = ()
    """The Sources that it used. A new revision of one is a new input."""


class RollbackPolicy(Model):
    on_failure: bool = False
    """When a run fails, restores the last revision that succeeded."""
