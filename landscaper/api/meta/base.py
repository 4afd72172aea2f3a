"""The base classes, field types and object references that all kinds share."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from landscaper.api import names
from landscaper.formats.durations import DURATION_PATTERN

Json = dict[str, Any]
Duration = Annotated[str, Field(pattern=DURATION_PATTERN, max_length=32)]
Name = Annotated[str, Field(min_length=1, max_length=253)]
ShortName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]

T = TypeVar("T")
GUARDS_DATA = "x-landscaper-guards-data"
# Marks a field of a deployer's configuration that must not be ignored for a misspelling. It is public as
# `sdk.GuardsData`.
GuardsData = Annotated[T, Field(json_schema_extra={GUARDS_DATA: True})]

MESSAGE_LIMIT = 4000


def utc_now() -> datetime:
    """Returns the current time in whole seconds, because that is how Kubernetes stores times."""
    return datetime.now(UTC).replace(microsecond=0)


def validation_rules(*rules: tuple[str, str] | tuple[str, str, str]) -> ConfigDict:
    """Declares CEL rules, which the API server and the command line both evaluate.

    A rule consists of an expression, a message that reads on from the field's path, and optionally the path
    of the field at which the error is reported.
    """
    validations: list[Any] = [
        dict(zip(("rule", "message", "fieldPath"), each, strict=False)) for each in rules
    ]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": validations})


@lru_cache(4096)
def _shared_set(fields: frozenset[str]) -> set[str]:
    return set(fields)


class Config(BaseModel):
    """An immutable model whose snake_case fields are camelCase in JSON. It is public as `sdk.Config`."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def model_post_init(self, _: Any, /) -> None:
        # Instances share equal sets of field names. A set for each would take a third of a controller's
        # cache, and few of them differ.
        object.__setattr__(self, "__pydantic_fields_set__", _shared_set(frozenset(self.model_fields_set)))

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Model(Config):
    """The base of our own models. `Config` has no `replace`, so that a deployer can have such a field."""

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Kind:
    """The API version and names of a kind, which determine its URL on the API server."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class ObjectMeta(Model):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: datetime | None = None


class Resource(Model):
    kind: ClassVar[Kind]
    short_names: ClassVar[tuple[str, ...]] = ()
    columns: ClassVar[dict[str, str]] = {}
    metadata: ObjectMeta

    @classmethod
    def manifest(cls, key: Key, metadata: Json | None = None, **fields: Any) -> Json:
        """Returns an object of this kind in the form that the API server takes."""
        named = {"name": key.name, "namespace": key.namespace} | (metadata or {})
        return {"apiVersion": cls.kind.api_version, "kind": cls.kind.name, "metadata": named} | fields

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def path(self) -> str:
        """The name to show in messages."""
        return self.name

    @property
    def argument(self) -> str:
        """The name to give to a command. Only an Installation goes without its kind."""
        return self.path if self.kind.name == "Installation" else f"{self.kind.name.lower()}/{self.name}"

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def flag(self, annotation: str) -> bool:
        """Returns whether this annotation is set to "true"."""
        return self.metadata.annotations.get(annotation) == "true"


def our_kind(name: str, plural: str) -> Kind:
    return Kind(names.API_VERSION, name, plural)


def label_column(label: str) -> str:
    """Returns the JSONPath with which a printer column shows this label."""
    return ".metadata.labels." + label.replace(".", r"\.")


class LocalReference(Model):
    name: Name
    """The name of an object in the same namespace."""


class ObjectReference(Model):
    name: Name
    """The name of the object."""
    namespace: str = ""
    """The namespace of the object. It can only be the namespace of the referring object."""


class KeyReference(Model):
    name: Name
    """The name of a Secret or ConfigMap in the same namespace."""
    key: str = ""
    """The key to read from the Secret or ConfigMap. If it is not set, all keys are read as a map."""
