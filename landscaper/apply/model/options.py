"""Configuration that every deployer of Kubernetes objects shares. The field names are Landscaper's."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from landscaper.api.meta.base import Config, Json, Model, Name
from landscaper.formats import jsonpath
from landscaper.formats.errors import BadInput

Policy = Literal["manage", "fallback", "ignore", "keep", "immutable"]
UpdateStrategy = Literal["update", "patch", "merge", "mergeOverwrite"]

_LONGEST_EXPRESSION = 8192


def _readable_path(path: str) -> str:
    try:
        jsonpath.compiled(path)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return path


def _as_list(given: Any) -> Any:
    """Landscaper's manual shows a single selector where its code wants a list."""
    return [given] if isinstance(given, dict) else given


JsonPath = Annotated[str, AfterValidator(_readable_path)]


class Manifest(Model):
    manifest: Json
    """The object, or a List of objects."""
    policy: Policy = "manage"
    """`keep` is never deleted, `immutable` never updated, `ignore` never touched, and `fallback` is
    managed only while no other item manages it."""
    annotate_before_create: dict[str, str] = Field(default_factory=dict)
    """Annotations that are set on creation only."""
    annotate_before_delete: dict[str, str] = Field(default_factory=dict)
    """Annotations that are set just before deletion."""
    patch_after_deployment: Json | None = None
    """A merge patch for when everything is ready and the exports are read."""
    patch_before_delete: Json | None = None
    """A merge patch for just before deletion."""


class ObjectName(Model):
    api_version: Name
    """Its API version."""
    kind: Name
    """Its kind."""
    name: Name
    """Its name."""
    namespace: str = ""
    """Its namespace."""


class LabelSelector(Model):
    api_version: Name
    """The API version of the objects."""
    kind: Name
    """Their kind."""
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Their labels. At least one object must match."""


class RequiredValue(Model):
    value: Any = None
    """Any JSON value."""


class Requirement(Model):
    json_path: JsonPath
    """The field to look at."""
    operator: Literal["exists", "!", "=", "==", "!=", "in", "notin"]
    """How to compare it; `!` means that it must be absent."""
    values: tuple[RequiredValue, ...] = ()
    """What to compare it with."""

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if self.operator not in ("exists", "!") and not self.values:
            raise ValueError(f'the operator "{self.operator}" needs values')
        return self


class CustomCheck(Model):
    name: Name
    """Names the check in messages."""
    disabled: bool = False
    """Skips it."""
    resource_selector: Annotated[tuple[ObjectName, ...], BeforeValidator(_as_list)] = ()
    """Objects by name."""
    label_selector: LabelSelector | None = None
    """Objects by label."""
    requirements: tuple[Requirement, ...] = ()
    """What must hold for each of them."""
    target_name: str = ""
    """Another Target to look in."""

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.disabled or self.resource_selector or self.label_selector):
            raise ValueError("a check needs a resourceSelector or a labelSelector")
        return self


class CheckedObject(Model):
    api_version: Name
    """Its API version."""
    kind: Name
    """Its kind."""
    name: str = ""
    """Its name. Without it, each object of this kind that the item applies."""
    namespace: str = ""
    """Its namespace."""
    key: str = Field("", pattern=r"^([A-Za-z_]\w*)?$")
    """Its name in the expressions. Without it, it is `self`, with `metadata`, `spec` and `status`."""


class CelCheck(Model):
    objects: tuple[CheckedObject, ...] = Field(min_length=1)
    """What to look at. The default check leaves these alone."""
    ready: str = Field("", max_length=_LONGEST_EXPRESSION)
    """True once they are ready; a missing field counts as not yet. Without it, the default rules apply."""
    failed: str = Field("", max_length=_LONGEST_EXPRESSION)
    """True if waiting is hopeless."""
    message: str = Field("", max_length=_LONGEST_EXPRESSION)
    """An expression for the text to show while they are not ready."""

    @model_validator(mode="after")
    def _keys_have_names(self) -> Self:
        if any(each.key and not each.name for each in self.objects):
            raise ValueError("an object with a key needs a name")
        return self


class ReadinessChecks(Model):
    disable_default: bool = False
    """Does not wait for the applied objects to be ready by kstatus rules."""
    custom: tuple[CustomCheck, ...] = ()
    """Further checks."""
    cel: tuple[CelCheck, ...] = ()
    """Checks in the Common Expression Language."""


class ReferencedObject(Model):
    api_version: Name
    """The API version of the object referred to."""
    kind: Name
    """Its kind."""
    json_path: JsonPath
    """The field to export from it."""


class Export(Model):
    key: Name
    """The name under which export executions see the value."""
    json_path: JsonPath
    """The field to export."""
    from_resource: ObjectName | None = None
    """The object to read."""
    from_object_ref: ReferencedObject | None = None
    """The field holds the `name` and `namespace` of another object, from which the value is read."""
    target_name: str = ""
    """Another Target to look in."""


class ExportList(Model):
    exports: tuple[Export, ...] = ()
    """The item waits until each has a value."""


class PredefinedGroup(Model):
    type: Literal["namespaced-resources", "cluster-scoped-resources", "crds", "empty"]
    """Which objects. CRDs do not count as cluster-scoped here."""
    force_delete: bool = False
    """Removes their finalizers."""


class ResourceType(Model):
    api_version: Name
    """An API version."""
    kind: Name
    """A kind, or its plural."""
    names: tuple[str, ...] = ()
    """Only objects with these names."""
    namespaces: tuple[str, ...] = ()
    """Only objects in these namespaces."""


class CustomGroup(Model):
    resources: tuple[ResourceType, ...] = ()
    """Which objects."""
    force_delete: bool = False
    """Removes their finalizers."""
    delete_all_resources: bool = False
    """Also deletes matching objects that this item did not make."""
    target_name: str = ""
    """With `deleteAllResources`: another Target to delete in."""

    @model_validator(mode="after")
    def _own_objects_are_on_own_target(self) -> Self:
        if self.target_name and not self.delete_all_resources:
            raise ValueError("targetName needs deleteAllResources")
        return self


class DeletionGroup(Model):
    predefined_resource_group: PredefinedGroup | None = None
    """A group by scope."""
    custom_resource_group: CustomGroup | None = None
    """A group by kind."""

    @model_validator(mode="after")
    def _is_one_kind_of_group(self) -> Self:
        if (self.predefined_resource_group is None) == (self.custom_resource_group is None):
            raise ValueError("give exactly one of predefinedResourceGroup and customResourceGroup")
        return self


class IgnoredField(Model):
    json_path: str
    """The field. The path must end with its name."""
    kind: str = ""
    """Only in objects of this kind."""
    name: str = ""
    """Only in objects of this name."""

    @model_validator(mode="before")
    @classmethod
    def _from_path_alone(cls, given: Any) -> Any:
        return {"jsonPath": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _names_a_field(self) -> Self:
        try:
            jsonpath.split_at_last_name(self.json_path)
        except BadInput as error:
            raise ValueError(str(error)) from None
        return self


class ApplyOptions(Config):
    api_version: str = ""
    """Accepted for Landscaper's files."""
    kind: str = ""
    """ProviderConfiguration."""
    update_strategy: UpdateStrategy = "update"
    """`update` and `patch` make the object match and undo edits by hand. `merge` only adds missing
    fields. `mergeOverwrite` also overwrites, and removes nothing."""
    recreate: bool = False
    """Deletes and creates an object again when a field changes that cannot be updated."""
    drift: Literal["repair", "report", "ignore"] = "repair"
    """What to do when an object is edited or deleted between jobs."""
    ignore_fields: tuple[IgnoredField, ...] = ()
    """Fields that are set on creation and then left to others. An entry can also be just the path."""
    readiness_checks: ReadinessChecks = ReadinessChecks()
    """When the item counts as ready."""
    exports: ExportList = ExportList()
    """Values to read from the cluster."""
    deletion_groups: tuple[DeletionGroup, ...] = ()
    """The order of an uninstall; by default namespaced objects, cluster-scoped ones, then CRDs. Each
    group is gone before the next starts, and objects in no group are left."""
    deletion_groups_during_update: tuple[DeletionGroup, ...] = ()
    """The same for objects that an update drops."""

    @property
    def merges(self) -> bool:
        return self.update_strategy in ("merge", "mergeOverwrite")
