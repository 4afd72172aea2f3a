"""Module: software that is installed on a Target together with its dependencies.

A catalog is a Source with a blueprint for each version of each module. A binding is a further blueprint of a
module, installed once for each module that asks for it, such as one database on a shared server.
"""

from typing import Literal

from pydantic import Field

from landscaper.api.kinds.installation import DeletionPolicy
from landscaper.api.kinds.wiring import Imports
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import (
    Json,
    Model,
    Name,
    Resource,
    ShortName,
    our_kind,
    validation_rules,
)
from landscaper.api.meta.status import HEALTH_COLUMNS, TopLevelStatus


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
    """The name of the Source that serves as the catalog. It holds `<module>/<version>/blueprint.yaml`."""
    name: ShortName
    """The name of the module in the catalog."""
    version: str = Field("*", max_length=200)
    """The range of acceptable versions, such as ^2."""
    target: Name
    """The name of the Target to install on, which the blueprints import as `cluster`. A Target has at most
    one instance of each module.
    """
    values: Json = Field(default_factory=dict)
    """Literal values for the module's imports, by name."""
    imports: Imports = Imports()
    """The module's imports from other objects, such as Secrets."""
    upgrade_policy: Literal["manual", "auto"] = "manual"
    """When to upgrade. With `auto`, the module and its dependencies follow the catalog within their version
    ranges. The default is `manual`.
    """
    upgrade_token: str = ""
    """Any text. Changing it upgrades the module and its dependencies to the newest versions that fit."""
    deletion_policy: DeletionPolicy | None = None
    """What a deletion does. `uninstall` removes all that was deployed. `approve` first waits for a person if
    that would destroy data. `orphan` leaves it all in place, with its state.
    The controller has the default."""
    dry_run: bool = False
    """If true, nothing is installed, and the status shows what the Target would have. Such a Module is
    removed after ten minutes.
    """


class Requirement(Model):
    module: ShortName
    """The name of the required module. Its exports are passed in as the import of the same name."""
    version: str = "*"
    """The range of acceptable versions of the required module, such as ^2 or ">=1.7 <2"."""
    binding: str = ""
    """The name of a binding of the required module. It is installed for the requiring module alone."""


class Interface(Model):
    imports: tuple[str, ...] = ()
    """The names of all imports of the blueprint."""
    required: tuple[str, ...] = ()
    """The names of the imports that a Module must provide."""
    exports: tuple[str, ...] = ()
    """The names of the blueprint's data exports."""
    target_exports: tuple[str, ...] = ()
    """The names of the blueprint's target exports."""


class ReleaseBinding(Interface):
    name: str
    """The name by which other modules request the binding."""
    path: str
    """The folder with the binding's blueprint."""


class Release(Interface):
    name: str
    """The name of the module."""
    version: str
    """The version of the module, as its folder in the catalog is named."""
    catalog: str
    """The name of the Source that the module comes from."""
    requires: tuple[Requirement, ...] = ()
    """The modules that this module requires."""
    bindings: tuple[ReleaseBinding, ...] = ()
    """The bindings that the module offers. A binding is installed once for each module that requests it."""
    upgrade_from: str = ""
    """The range of versions that can be upgraded to this version."""
    withdrawn: bool = False
    """Whether this version is gone from the catalog. If so, it keeps running on the installed files."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Refusal(Model):
    reason: str
    """The cause of the refusal, as one word for programs."""
    message: str
    """The cause of the refusal, described for people."""


class ModuleStatus(TopLevelStatus):
    version: str = ""
    """The version of the module that was chosen."""
    installation: str = ""
    """The name of the module's Installation."""
    modules: tuple[Release, ...] = ()
    """The module and all modules that it requires. Each is listed after its dependencies."""
    dropped: tuple[str, ...] = ()
    """The dependencies that only an earlier version required. They are removed once the rest has succeeded,
    unless other modules require them.
    """
    refusal: Refusal | None = None
    """Why the spec was refused. What is already installed stays as it is."""
    warnings: tuple[str, ...] = ()
    """Warnings about catalog entries that were skipped."""
    pending_approval: Approval | None = None
    """A deletion that waits for a person."""
    resolved_from: str = ""
    """The digest of the Target's Modules and their catalogs when `status.modules` was chosen."""
    resolved_generation: int = 0
    """The generation of this Module when `status.modules` was chosen."""
    upgrade_token: str = ""
    """The last `spec.upgradeToken` for which an upgrade was carried out."""


class Module(Resource):
    """Installs a module on a Target, together with its dependencies, which other Modules can share."""

    kind = our_kind("Module", "modules")
    short_names = ("mod",)
    columns = {"Target": ".spec.target", "Version": ".status.version"} | HEALTH_COLUMNS

    spec: ModuleSpec
    """What to install, and where."""
    status: ModuleStatus = ModuleStatus()
    """The versions that were chosen, and the progress of their installation."""
