"""What the engine asks its caller for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from landscaper.api.files.components import Blob, Lookup
from landscaper.api.kinds.installation import ComponentLocation
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import Json, Key, Kind

T = TypeVar("T")


@dataclass(frozen=True)
class ReadContent:
    """Answered with the `Content` of a Secret or ConfigMap, or with None if it does not exist."""

    kind: Kind
    key: Key
    version: str


@dataclass(frozen=True)
class Compute:
    """Answered with `function(argument)`, which runs tenants' templates and so needs limits."""

    key: str
    function: Callable[[Any], Any]
    argument: Any = field(compare=False)


@dataclass(frozen=True)
class IsTerminating:
    """Answered past all caches: is this root Installation, or its namespace, being deleted?"""

    root: Key
    asked_for: str


@dataclass(frozen=True)
class ReadSource:
    """Answered with a `Folder`."""

    namespace: str
    pin: Pin
    path: str
    reader: Key = field(compare=False)
    dispensable: bool = False
    """An unreachable remote is then an answer too, and does not hold up the step."""


@dataclass(frozen=True)
class ReadComponents:
    """Answered with `Components`."""

    origin: str
    reader: Key
    wanted: ComponentLocation = field(compare=False)
    lookup: Lookup = field(compare=False)
    occasion: str = field(compare=False)


@dataclass(frozen=True)
class ReadBlob:
    """Answered with a resource's bytes, or with the `Folder` that they unpack to."""

    origin: str
    reader: Key
    blob: Blob = field(hash=False)
    pull_secrets: tuple[str, ...]
    unpacked: bool = False


@dataclass(frozen=True)
class CreateKubeconfig:
    """Answered with a map that holds a kubeconfig."""

    identity: str
    reader: Key
    question: Json = field(compare=False)


# Only the controller answers these. They reach beyond the management cluster.
ExternalRequest = ReadSource | ReadComponents | ReadBlob | CreateKubeconfig
Request = ReadContent | Compute | IsTerminating | ExternalRequest


class ResponseNeeded(Exception):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request


@dataclass
class Content:
    keys: Mapping[str, bytes]
    _parsed: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def parsed(self, parser: Callable[..., T], *arguments: Any) -> T:
        """Parses once for as long as the caller keeps this answer."""
        if (parser, *arguments) not in self._parsed:
            self._parsed[parser, *arguments] = parser(self.keys, *arguments)
        return cast(T, self._parsed[parser, *arguments])
