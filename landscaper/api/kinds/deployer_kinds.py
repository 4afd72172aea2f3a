"""Kinds that Landscaper's Go deployers expect to exist. Nothing here reads or writes them."""

from datetime import datetime

from pydantic import Field

from landscaper.api.meta.base import Json, Model, Resource, our_kind


class SyncObjectSpec(Model):
    pod_name: str
    """The pod that holds the lock."""
    kind: str = ""
    """The kind of the locked object."""
    name: str
    """Its name."""
    prefix: str
    """The controller that locks."""
    last_update_time: datetime
    """When the lock last changed."""


class SyncObject(Resource):
    """A lock between replicas of a Go deployer."""

    kind = our_kind("SyncObject", "syncobjects")
    short_names = ("so",)

    spec: SyncObjectSpec
    """The lock."""
    status: Json = Field(default_factory=dict)
    """Unused."""


class CriticalProblem(Model):
    pod_name: str = ""
    """Where it happened."""
    creation_time: datetime | None = None
    """When."""
    description: str = ""
    """What."""


class CriticalProblemsSpec(Model):
    critical_problem: tuple[CriticalProblem, ...] = ()
    """The latest ones."""


class CriticalProblems(Resource):
    """Crashes that Go deployers have recorded."""

    kind = our_kind("CriticalProblems", "criticalproblems")
    short_names = ("cps",)

    spec: CriticalProblemsSpec
    """The record."""
    status: Json = Field(default_factory=dict)
    """Unused."""
