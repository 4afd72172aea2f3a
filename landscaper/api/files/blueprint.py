"""blueprint.yaml, and what its executions return. Blueprints are files, not cluster objects."""

from typing import Any, Literal

from pydantic import Field

from landscaper.api.kinds.deployitem import OnDelete
from landscaper.api.kinds.module import Requirement
from landscaper.api.kinds.source import SourceFolder
from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.base import Duration, Json, KeyReference, Model, Name, ShortName

PortType = Literal["data", "target", "targetList", "targetMap"]
HookPhase = Literal["preInstall", "postInstall", "preUpgrade", "postUpgrade", "preDelete"]


class Port(Model):
    name: Name
    """The name that templates and Installations use."""
    type: PortType | None = None
    """Without it, `target` if there is a `targetType`, and else `data`."""
    json_schema: Json | bool | None = Field(None, alias="schema")
    """A JSON Schema for a data value."""
    target_type: str = ""
    """The type that a Target must have."""

    @property
    def port_type(self) -> PortType:
        return self.type or ("target" if self.target_type else "data")


class Default(Model):
    value: Any = None
    """Any JSON value."""


class ImportDefinition(Port):
    required: bool = True
    """Whether an Installation must give it."""
    default: Default | None = None
    """For an optional import that is not given."""
    imports: tuple["ImportDefinition", ...] = ()
    """Imports that count only once this optional one is given."""


class ExportDefinition(Port):
    sensitive: bool | None = None
    """Whether it is kept in a Secret. Unless set, it is when any input is sensitive."""


class Execution(Model):
    name: str = ""
    """Names the execution in errors, and keys its state."""
    type: Literal["Jinja", "GoTemplate", "Spiff"]
    """The template engine."""
    template: Any = None
    """The template."""
    file: str = ""
    """In place of `template`: a file of the blueprint."""


class SubBlueprint(Model):
    path: str | None = None
    """A folder of this blueprint."""
    source: SourceFolder | None = None
    """A folder of a Source."""
    filesystem: Any = None
    """The blueprint's folder, inline."""
    ref: str = ""
    """A resource of a component version, as cd://resources/NAME."""


class InstallationTemplate(Wiring):
    api_version: str = ""
    """landscaper.gardener.cloud/v1alpha1."""
    kind: str = ""
    """InstallationTemplate."""
    name: Name
    """Its name among its siblings."""
    blueprint: SubBlueprint
    """The blueprint to call."""


class Binding(Model):
    name: ShortName
    """What consumers ask for."""
    path: Name
    """A folder of this blueprint with the blueprint to install for each of them."""


class Blueprint(Model):
    """A reusable description of something to install."""

    api_version: str = ""
    """landscaper.gardener.cloud/v1alpha1."""
    kind: Literal["Blueprint"] = "Blueprint"
    """Blueprint."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Notes for people and tools."""
    description: str = ""
    """One line, for `landscaper search`."""
    version: str = ""
    """A semantic version, for hooks and `upgradeFrom`; by default that of the component or the module."""
    upgrade_from: str = ""
    """A range. An Installation whose last success was on another version is refused."""
    requires: tuple[Requirement, ...] = ()
    """For modules: the modules that it needs."""
    bindings: tuple[Binding, ...] = ()
    """For modules: what it can make for each consumer."""
    json_schema_version: str = ""
    """Accepted for Landscaper's files. Schemas are read as draft 2019-09."""
    local_types: dict[str, Json | bool] = Field(default_factory=dict)
    """Schemas that others refer to as local://NAME."""
    imports: tuple[ImportDefinition, ...] = ()
    """What it takes."""
    exports: tuple[ExportDefinition, ...] = ()
    """What it gives."""
    import_executions: tuple[Execution, ...] = ()
    """Templates that return `bindings` to add to the imports, or `errors` to fail the run."""
    deploy_executions: tuple[Execution, ...] = ()
    """Templates that return `deployItems`."""
    subinstallations: tuple[Json, ...] = ()
    """Installation templates, each inline or as `file: PATH`."""
    subinstallation_executions: tuple[Execution, ...] = ()
    """Templates that return `subinstallations`."""
    export_executions: tuple[Execution, ...] = ()
    """Templates that return `exports`."""


class TargetChoice(Model):
    import_name: str = Field("", alias="import")
    """A target import of the blueprint."""
    index: int | None = None
    """Which of a target list."""
    key: str | None = None
    """Which of a target map."""
    name: str = ""
    """In place of `import`: a Target in the Installation's namespace."""
    export: str = ""
    """In place of `import`, for hooks of upgrades: the Target that the last run published for this export."""


class SourceChoice(Model):
    name: str = ""
    """A Source. Without it, the folder is one of the blueprint."""
    path: str = ""
    """The folder."""


class Hook(Model):
    when: HookPhase
    """Before or after all other items and sub-Installations."""
    from_range: str = Field("", alias="from")
    """For an upgrade: the versions that it must start from. Without it, any change of version counts."""
    on_change: tuple[str, ...] = ()
    """In place of `from`: imports, a change to any of which counts as an upgrade."""


class ItemTemplate(Model):
    """An entry of `deployItems`."""

    name: Name
    """Its name within the Installation."""
    type: Name
    """Which deployer serves it."""
    target: TargetChoice | None = None
    """Where it goes."""
    config: Json | None = None
    """The deployer's configuration."""
    source: SourceChoice | None = None
    """Files for the deployer: a chart, a Terraform module, manifests or a kustomization."""
    hook: Hook | None = None
    """Makes it run once, for one change."""
    depends_on: tuple[str, ...] = ()
    """Items that must succeed first, and are removed after it."""
    timeout: Duration | None = None
    """How long a job may take from its pickup."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels for the DeployItem."""
    update_on_change_only: bool = False
    """Forced and scheduled runs skip it unless it changed or failed."""
    on_delete: OnDelete | None = None
    """Options for deletion."""


class TargetTemplate(Model):
    """The value of a target export."""

    type: Name
    """The Target's type."""
    config: Any = None
    """Its content."""
    configuration: Any = None
    """Another name for `config`."""
    secret_ref: KeyReference | None = None
    """In place of `config`: `name` and `key` of a Secret that holds it."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels for the Target."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations for the Target."""
