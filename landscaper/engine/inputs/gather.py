"""Gathers everything that a run depends on. A change in the digest of these inputs starts a new run."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from landscaper.api import names
from landscaper.api.files.components import Components
from landscaper.api.kinds.history import ChartsByItem
from landscaper.api.kinds.installation import Installation, InstallationSpec
from landscaper.api.kinds.source import Pin, SourceFiles
from landscaper.api.kinds.wiring import InputFields
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Reason
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.writes import Write
from landscaper.engine.inputs.components import fetch_components
from landscaper.engine.inputs.salt import Salt, salt_of
from landscaper.engine.inputs.scope import ImportScope, import_name
from landscaper.engine.inputs.snapshots import (
    VERSION,
    PreviewGrant,
    Snapshot,
    parent_snapshot,
    required_snapshot,
)
from landscaper.engine.inputs.sources import FoundBlueprint, blueprint_from_source
from landscaper.engine.inputs.stored_files import reference_to, store_files
from landscaper.engine.inputs.stored_values import (
    target_identity,
    targets_in,
)
from landscaper.engine.parts.wiring import checked_wiring, import_for
from landscaper.formats.folders import Folder, inner_path


@dataclass(frozen=True)
class Inputs:
    """The blueprint, the resolved imports and the other values that one run is rendered from."""

    key: Key
    path: str
    folder: Folder
    folder_name: str
    spec: InputFields
    data: Json = field(default_factory=dict)
    targets: Json = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    """The stored text of each value that YAML does not read as a string, for imports of type string."""
    sensitive: tuple[str, ...] = ()
    """The names of the imports whose values are sensitive."""
    sealed_literals: bool = False
    """Whether the parent rendered this child's values and mappings from sensitive data."""
    inherited_mask: tuple[str, ...] = ()
    """The texts that no message may show, taken from the parent or from the restored revision."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each import comes from, for error messages."""
    parent: str | None = None
    """The name of the parent's object."""
    from_exports: frozenset[str] = frozenset()
    """The imports whose values another Installation exports."""
    tree_force: str = ""
    """A digest that changes when this Installation or an ancestor forces a run of its whole tree."""
    own_force: int = 0
    """The number of forced runs of this Installation's own items."""
    accepted: tuple[str, ...] = ()
    """For a Fleet's member, the changes of what its deployers read that its wave has let through."""
    blueprint_origin: str = ""
    blueprint_files: SourceFiles | None = None
    components: Components | None = None
    definitions: Json = field(default_factory=dict)
    """The bindings `blueprintDef` and `componentDescriptorDef`, as the Installation's spec gives them."""
    module_version: str = ""
    restores: int = 0
    """The revision that a rollback takes these inputs from."""
    bound: bool = False
    """Whether the imports are already mapped and checked, as they are in a revision's snapshot."""
    mapped: Json = field(default_factory=dict)
    """The results of `importDataMappings` that a rollback takes from its revision and does not compute."""
    recorded: Json | None = None
    """The imports that the revision's templates saw, if a rollback has replaced secrets among them."""
    rotated: tuple[str, ...] = ()
    """In a rollback, the imports to which the parent passes a secret that is newer than the revision."""
    restoring: bool = False
    """Whether this run or that of an ancestor is a rollback. It is not in the digest, so it starts no run."""
    pins: dict[str, Pin] | None = None
    """The Source revisions to use in place of the latest ones, in a rollback."""
    charts: ChartsByItem = field(default_factory=dict)
    """The charts to use in place of the latest ones in their ranges, in a rollback."""
    salt: Salt = field(default_factory=Salt)
    preview: PreviewGrant | None = None

    @property
    def holds_secrets(self) -> bool:
        """In a Target that is not a cluster, any string may be a password."""
        specs = (target["spec"] for imported in self.targets.values() for target in targets_in(imported))
        inline = any(spec.get("config") and spec["type"] != names.KUBERNETES_CLUSTER for spec in specs)
        return inline or bool(self.sensitive) or self.sealed_literals

    def salted(self, view: View, installation: Installation) -> "Inputs":
        return replace(self, salt=salt_of(view, installation)) if self.holds_secrets else self

    @property
    def has_signed_blueprint(self) -> bool:
        is_resource = "ref" in self.definitions.get("blueprintDef", ())
        return is_resource and bool(self.components and self.components.is_signed)

    @cached_property
    def digest(self) -> str:
        return self._digest_with(self.content)

    def _digest_with(self, content: str) -> str:
        charts = [[path, chart.to_json()] for path in sorted(self.charts) for chart in self.charts[path]]
        return digest([content, self.tree_force, self.own_force, self.restores, *self.accepted, *charts])

    @cached_property
    def content(self) -> str:
        """The digest of the inputs without forced runs and rollbacks. It identifies a revision's content."""
        targets = {name: target_identity(target) for name, target in self.targets.items()}
        wiring = self.spec.replace(context="").to_json()
        content = [self.folder.digest, wiring, self.spec.context, self.data, self.texts, targets]
        content += [self.components.digest] if self.components else []
        content += [self.module_version] if self.module_version else []
        # A child must run again when a grant is withdrawn. A root's follows from its wiring.
        content += (
            [self.preview.to_json()] if self.parent and self.preview and self.preview.from_branch else []
        )
        plain = digest([*content, self.sensitive, self.sealed_literals])
        # Of inputs that were rolled back, only the whole digest is stored.
        if not self.holds_secrets or self._digest_with(plain) in self.salt.in_use:
            return plain
        return self.salt.applied(plain)

    def with_stored_files(self, view: View, owner: Key, label: str) -> tuple["Inputs", list[Write]]:
        """Returns the inputs to take a snapshot of, and the writes that must come before the snapshot's."""
        # Files that were rendered from a secret stay in the snapshot, whose name is salted.
        if self.sealed_literals and not self.blueprint_origin:
            return self, []
        folder, writes = store_files(view, self.folder, owner, label)
        return replace(self, folder=folder), writes

    def to_snapshot(self, **rendered: Any) -> Snapshot:
        """Returns a snapshot of these inputs and of what they were rendered to."""
        stored = reference_to(self.folder)
        return Snapshot(
            version=VERSION if stored else 1,
            tree_force=self.tree_force,
            files={} if stored else self.folder.to_inline(),
            stored_files=stored,
            folder_name=self.folder_name,
            restoring=self.restoring,
            wiring=self.spec.replace(context=""),
            context=self.spec.context,
            charts=self.charts,
            components=self.components,
            definitions=self.definitions,
            data=self.data,
            targets=self.targets,
            texts=self.texts,
            sensitive=self.sensitive,
            salt=self.salt.value,
            preview=self.preview,
            **rendered,
        )


def recorded_inputs(root: Installation, snapshot: Snapshot) -> Inputs:
    """Returns the inputs that a snapshot holds, for a rollback of the root or for a Fleet's member."""
    return Inputs(
        key=root.key,
        path=root.path,
        folder=snapshot.folder,
        folder_name=snapshot.folder_name,
        spec=snapshot.spec,
        data=snapshot.data,
        targets=snapshot.targets,
        texts=snapshot.texts,
        sensitive=snapshot.sensitive,
        tree_force=_tree_force(root),
        own_force=root.status.forced.own,
        components=snapshot.components,
        definitions=snapshot.definitions,
        preview=snapshot.preview,
    )


def _tree_force(installation: Installation, inherited: str = "") -> str:
    """Combines the Installation's count of forced tree runs with the digest inherited from its parent."""
    count = installation.status.forced.tree
    return digest([inherited, count], 12) if count else inherited


def gather(view: View, installation: Installation) -> Inputs:
    """Returns the Installation's latest inputs. Raises Waiting if one of them is not available yet."""
    parent = parent_snapshot(view, installation)
    spec = _full_spec(installation, parent)
    wiring = checked_wiring(spec)
    for name in spec.depends_on:
        if not graph.sibling(view, name, installation):
            reason = Reason.WAITING_FOR_PREDECESSOR if installation.parent else Reason.MISSING_DEPENDENCY
            raise Waiting(reason, f'it depends on the Installation "{name}", which does not exist')
    if parent and spec.snapshot_ref and spec.snapshot_ref.of_fleet:
        return _fleet_member_inputs(view, installation, parent)
    scope = ImportScope(view, installation, parent)
    data = scope.all_data(wiring.imports.data)
    targets = {wanted.name: scope.targets(wanted) for wanted in wiring.imports.targets}
    sensitive = tuple(sorted(name for name, value in (data | targets).items() if value.sensitive))
    sealed_literals = bool(installation.spec.snapshot_ref and installation.spec.snapshot_ref.sealed)
    fetched = fetch_components(view, installation, spec)
    blueprint, folder_name = (
        (FoundBlueprint(fetched.blueprint), "")
        if fetched.blueprint
        else _blueprint(view, installation, spec, parent)
    )
    named = {
        "blueprintDef": spec.blueprint.replace(inline=None),
        "componentDescriptorDef": spec.component_descriptor,
    }
    return Inputs(
        key=installation.key,
        path=installation.path,
        folder=blueprint.folder,
        folder_name=folder_name,
        spec=wiring,
        data={name: value.content for name, value in data.items()},
        targets={name: value.content for name, value in targets.items()},
        texts={name: value.text for name, value in data.items() if value.text is not None},
        sensitive=sensitive,
        sealed_literals=sealed_literals,
        inherited_mask=parent.mask if parent and sealed_literals else (),
        parent=installation.parent,
        origins=scope.origins,
        from_exports=frozenset(scope.from_exports),
        tree_force=_tree_force(installation, parent.tree_force if parent else ""),
        own_force=installation.status.forced.own,
        restoring=bool(parent and parent.restoring),
        charts=_charts_below(parent, installation.short_name) if parent else {},
        rotated=_rotated(spec, parent) if parent and parent.rotated else (),
        module_version=installation.metadata.annotations.get(names.MODULE_VERSION, ""),
        blueprint_origin=blueprint.origin + fetched.origin,
        blueprint_files=blueprint.files,
        components=fetched.components,
        definitions={name: each.to_json() for name, each in named.items() if each},
        preview=_preview_grant(parent.preview, spec) if parent and parent.preview else None,
    ).salted(view, installation)


def _fleet_member_inputs(view: View, member: Installation, fleet: Snapshot) -> Inputs:
    """Returns the inputs of a Fleet's member. All imports but its own Targets come from the Fleet."""
    scope, given = ImportScope(view, member, None), member.spec.snapshot_ref
    assert given
    targets = {
        wanted.name: scope.targets(wanted)
        for wanted in member.spec.imports.targets
        if wanted.name not in fleet.targets
    }
    own = required_snapshot(view, member, given.imports) if given.imports else fleet
    sensitive = {
        *fleet.sensitive,
        *own.sensitive,
        *(name for name, value in targets.items() if value.sensitive),
    }
    inputs = recorded_inputs(member, fleet)
    if member.spec.blueprint.source:  # A preview reads it at its own commit.
        blueprint, name = _blueprint(view, member, member.spec, None)
        inputs = replace(inputs, folder=blueprint.folder, folder_name=name, blueprint_origin=blueprint.origin)
    grants = (_preview_grant(PreviewGrant(source=source), member.spec) for source in member.own_pins)
    return replace(
        inputs,
        preview=next(grants, None),
        spec=member.spec.input_fields,
        data=fleet.data | own.data,
        texts=fleet.texts | own.texts,
        targets=fleet.targets | {name: value.content for name, value in targets.items()},
        sensitive=tuple(sorted(sensitive)),
        accepted=given.accepted_inputs,
        charts=given.charts,
    ).salted(view, member)


def _preview_grant(above: PreviewGrant, spec: InstallationSpec) -> PreviewGrant:
    """The highest blueprint from the branch gets what its caller imports for it. Those below inherit."""
    given = spec.blueprint.source
    if above.from_branch or not given or given.name != above.source:
        return above
    paths = spec.part.references if spec.part else ()
    imports = [*spec.imports.data, *filter(None, map(import_for, paths))]
    objects = {
        (kind, reference.name, reference.key)
        for wanted in imports
        for kind, reference in (("Secret", wanted.secret_ref), ("ConfigMap", wanted.config_map_ref))
        # With a path or a mapping, the blueprint is meant to see only a piece of the value.
        if reference and not wanted.json_path and wanted.name not in spec.import_data_mappings
    }
    return above.replace(from_branch=True, objects=tuple(sorted(objects)))


def _full_spec(installation: Installation, parent: Snapshot | None) -> InstallationSpec:
    """Returns the Installation's spec. A sealed child's full spec is stored only in its parent's snapshot."""
    if parent and installation.spec.snapshot_ref and installation.spec.snapshot_ref.sealed:
        return (parent.children_by_name.get(installation.short_name) or installation).spec
    return installation.spec


def _charts_below(parent: Snapshot, child: str) -> ChartsByItem:
    prefix = f"{child}/"
    return {
        path.removeprefix(prefix): charts for path, charts in parent.charts.items() if path.startswith(prefix)
    }


def _rotated(spec: InstallationSpec, parent: Snapshot) -> tuple[str, ...]:
    keys = [(each.name, each.data_ref) for each in spec.imports.data]
    keys += [(each.name, import_name(key)) for each in spec.imports.targets for key in each.keys]
    return tuple(name for name, key in keys if key in parent.rotated)


def _blueprint(
    view: View, installation: Installation, spec: InstallationSpec, parent: Snapshot | None
) -> tuple[FoundBlueprint, str]:
    """Returns the blueprint, and its name for messages."""
    if spec.parts is not None:
        return FoundBlueprint(spec.files.folder if spec.files else Folder({})), ""
    with located("blueprint"):
        if given := spec.blueprint.source:
            return blueprint_from_source(view, installation, given), inner_path(given.path)
        if spec.blueprint.inline:
            return FoundBlueprint(spec.blueprint.inline.folder), ""
        if not parent or spec.blueprint.path is None:
            raise BadInput("give it as `source` or `inline`; only `landscaper apply` can read a `path`")
        name = inner_path(f"{parent.folder_name}/{inner_path(spec.blueprint.path)}")
        return FoundBlueprint(parent.folder.subfolder(spec.blueprint.path)), name
