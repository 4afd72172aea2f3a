"""How an Installation is wired to others. Sub-installation templates use the same fields."""

from typing import Annotated

from pydantic import Field

from landscaper.api.meta.base import Json, KeyReference, Model, Name, validation_rules

_MAX_PORTS = Field(max_length=1000)


class DataImport(Model):
    model_config = validation_rules(
        (
            "[has(self.dataRef) && self.dataRef != '', has(self.secretRef), has(self.configMapRef)]"
            ".exists_one(given, given)",
            "needs exactly one of dataRef, secretRef and configMapRef",
        )
    )

    name: Name
    """The import of the blueprint, or a name for the import mappings."""
    data_ref: str = ""
    """The key of a DataObject; below the root, an import of the parent or an export of a sibling."""
    secret_ref: KeyReference | None = None
    """A Secret, read as YAML. The value is sensitive."""
    config_map_ref: KeyReference | None = None
    """A ConfigMap, read as YAML."""
    json_path: str = ""
    """Imports only this part of the value."""
    version: str = ""
    """Accepted for Landscaper's files; it has no effect."""


class TargetImport(Model):
    name: Name
    """The import of the blueprint."""
    target: str = ""
    """The key of a Target; below the root also `list[0]` or `map[key]` of the parent's imports."""
    targets: tuple[str, ...] | None = None
    """The keys of Targets, for a target list."""
    target_map: dict[str, str] | None = None
    """The keys of Targets by name, for a target map."""
    target_list_ref: str = ""
    """A target list that the parent imports."""
    target_map_ref: str = ""
    """A target map that the parent imports."""

    @property
    def keys(self) -> list[str]:
        single = [key for key in (self.target, self.target_list_ref, self.target_map_ref) if key]
        return [*single, *(self.targets or ()), *(self.target_map or {}).values()]


class Imports(Model):
    data: Annotated[tuple[DataImport, ...], _MAX_PORTS] = ()
    """Values."""
    targets: Annotated[tuple[TargetImport, ...], _MAX_PORTS] = ()
    """Targets, target lists and target maps."""


class DataExport(Model):
    name: Name
    """The export of the blueprint, or of the export mappings."""
    data_ref: Name
    """The key under which others import it."""


class TargetExport(Model):
    name: Name
    """The export of the blueprint."""
    target: str = ""
    """The key under which others import it."""


class Exports(Model):
    data: Annotated[tuple[DataExport, ...], _MAX_PORTS] = ()
    """Values, published as DataObjects."""
    targets: Annotated[tuple[TargetExport, ...], _MAX_PORTS] = ()
    """Targets."""


class Optimization(Model):
    has_no_sibling_imports: bool = False
    """Not needed: siblings are found through an index."""
    has_no_sibling_exports: bool = False
    """Not needed: siblings are found through an index."""


class Wiring(Model):
    values: Json = Field(default_factory=dict)
    """Literal imports, by name."""
    imports: Imports = Imports()
    """Imports from other objects."""
    exports: Exports = Exports()
    """Which exports are published, and under which keys."""
    import_data_mappings: Json = Field(default_factory=dict)
    """Spiff that turns what is imported into the blueprint's imports."""
    export_data_mappings: Json = Field(default_factory=dict)
    """Spiff that turns the blueprint's exports into what is published."""
    depends_on: Annotated[tuple[Name, ...], _MAX_PORTS] = ()
    """Siblings that come first although nothing is imported from them."""
    optimization: Optimization | None = None
    """Accepted for Landscaper's files; it has no effect."""

    @property
    def wiring(self) -> "Wiring":
        """Without the fields of a subclass."""
        return Wiring.model_construct(**{name: getattr(self, name) for name in Wiring.model_fields})
