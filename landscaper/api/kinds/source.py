"""Source: a git repository or an OCI artifact that blueprints and items take their files from."""

from typing import Literal

from landscaper.api.meta.base import (
    Duration,
    LocalReference,
    Model,
    Name,
    Resource,
    our_kind,
    validation_rules,
)
from landscaper.api.meta.status import READY_COLUMNS, ReadyStatus


class Remote(Model):
    model_config = validation_rules(
        ("!has(self.ref) || !has(self.semver)", "takes at most one of ref and semver")
    )

    url: str
    """For git an https, ssh or scp-like address; for OCI a repository like registry.example.com/platform."""
    ref: str = ""
    """For git a branch, tag or full commit ID, by default HEAD. For OCI a tag or digest, else latest."""
    semver: str = ""
    """In place of `ref`: the highest tag in this range, such as ^1."""
    plain_http: bool = False
    """Allows HTTP without TLS to a host other than loopback."""


class SourceSpec(Model):
    model_config = validation_rules(("has(self.git) != has(self.oci)", "needs exactly one of git and oci"))

    git: Remote | None = None
    """A git repository."""
    oci: Remote | None = None
    """An OCI artifact whose layer is a tar archive."""
    secret_ref: LocalReference | None = None
    """A Secret with credentials."""
    interval: Duration = "1m"
    """How often to look for a new revision; with "none", only when asked."""


class Pin(Model):
    """All that is needed to fetch exactly one revision."""

    kind: Literal["git", "oci"]
    """How to fetch it."""
    url: str
    """From where."""
    revision: str
    """The commit ID or the manifest's digest."""
    plain_http: bool = False
    """Whether HTTP without TLS is allowed."""
    secret_ref: LocalReference | None = None
    """The Secret with credentials."""


class CatalogEntry(Model):
    name: str
    """A module."""
    versions: tuple[str, ...]
    """Its newest versions, highest first."""
    description: str = ""
    """That of the highest version."""


class SourceStatus(ReadyStatus):
    pin: Pin | None = None
    """The last revision that could be fetched. It stays in use while the remote fails."""
    ref: str = ""
    """The branch or tag that led to it."""
    modules: tuple[CatalogEntry, ...] = ()
    """What it offers, if it is a catalog."""


class Source(Resource):
    """A git repository or an OCI artifact, followed by polling."""

    kind = our_kind("Source", "sources")
    short_names = ("src",)
    columns = {"Ref": ".status.ref", "Revision": ".status.pin.revision"} | READY_COLUMNS

    spec: SourceSpec
    """Where the files are."""
    status: SourceStatus = SourceStatus()
    """The revision in use."""


class SourceFolder(Model):
    name: Name
    """A Source in the same namespace."""
    path: str = ""
    """The blueprint's folder in it."""
