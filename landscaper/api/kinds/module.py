"""Module: software that is installed on a Target together with its dependencies."""

from typing import Literal

from pydantic import Field

from landscaper.api.kinds.wiring import Imports
from landscaper.api.meta.base import (
    Json,
    Model,
    Name,
    Resource,
    ShortName,
    our_kind,
    validation_rules,
)
from landscaper.api.meta.causes import Cause
from landscaper.api.meta.status import READY_COLUMNS, ReadyStatus


class ModuleSpec(Model):
    model_config = validation_rules(
        (
            "self.name == oldSelf.name && self.target == oldSelf.target",
            "name and target cannot change; create another Module, and delete this one",
        ),
        (
            "(has(self.dryRun) && self.dryRun) == (has(oldSelf.dryRun) && oldSelf.dryRun)",
            "dryRun cannot change",
        ),
    )

    catalog: Name
    """A Source that holds <module>/<version>/blueprint.yaml."""
    name: ShortName
    """The module."""
    version: str = Field("*", max_length=200)
    """A range, such as ^2."""
    target: Name
    """The Target, which is the blueprints' import `cluster`. It has at most one of each module."""
    values: Json = Field(default_factory=dict)
    """Literal imports of the module."""
    imports: Imports = Imports()
    """Its imports from other objects, such as Secrets."""
    upgrade_policy: Literal["manual", "auto"] = "manual"
    """With `auto`, it and its dependencies follow the catalog within their ranges."""
    upgrade_token: str = ""
    """Any change to it moves the module and its dependencies to the newest versions that fit."""
    dry_run: bool = False
    """Installs nothing, and is removed after ten minutes. Its status says what the Target would have."""


class Requirement(Model):
    module: ShortName
    """Its exports are the import of this name."""
    version: str = "*"
    """A range, such as ^2 or ">=1.7 <2"."""
    binding: str = ""
    """One of its bindings, to be installed for this module alone."""


class Interface(Model):
    imports: tuple[str, ...] = ()
    """All that its blueprint takes."""
    required: tuple[str, ...] = ()
    """Those of them that a Module must give."""
    exports: tuple[str, ...] = ()
    """Its data exports."""
    target_exports: tuple[str, ...] = ()
    """Its target exports."""


class OfferedBinding(Interface):
    name: str
    """What consumers ask for."""
    path: str
    """Its folder."""


class Release(Interface):
    name: str
    """The module."""
    version: str
    """The version, as its folder is named."""
    catalog: str
    """The Source that it is from."""
    requires: tuple[Requirement, ...] = ()
    """The modules that it needs."""
    bindings: tuple[OfferedBinding, ...] = ()
    """What it can make for each consumer."""
    upgrade_from: str = ""
    """The versions that it can replace."""
    withdrawn: bool = False
    """The catalog no longer has it, so it runs on the files that are installed."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Refusal(Model):
    reason: str
    """The cause, as one word for programs."""
    message: str
    """The cause, for people."""


class ModuleStatus(ReadyStatus):
    cause: Cause | None = None
    """The deepest cause of this state, as data. The Ready condition's message is made from it."""
    version: str = ""
    """The version that was chosen."""
    installation: str = ""
    """The module's Installation."""
    modules: tuple[Release, ...] = ()
    """It and all that it needs, each after its dependencies."""
    dropped: tuple[str, ...] = ()
    """What an earlier version needed. It goes once the rest has succeeded, unless others need it."""
    refusal: Refusal | None = None
    """Why the spec has not been taken up. What was installed stays as it is."""
    warnings: tuple[str, ...] = ()
    """Catalog entries that were passed over."""
    resolved_from: str = ""
    """The digest of the Target's Modules and their catalogs when `modules` was chosen."""
    resolved_generation: int = 0
    """The generation at that time."""
    upgrade_token: str = ""
    """The last one that was carried out."""


class Module(Resource):
    """Asks for a module on a Target. Its dependencies come with it, and are shared with other Modules."""

    kind = our_kind("Module", "modules")
    short_names = ("mod",)
    columns = {"Target": ".spec.target", "Version": ".status.version"} | READY_COLUMNS

    spec: ModuleSpec
    """What to install, and where."""
    status: ModuleStatus = ModuleStatus()
    """What was chosen, and how far it has come."""
