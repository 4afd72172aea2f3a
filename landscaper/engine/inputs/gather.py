"""Gathers everything that a run depends on. A change in the digest of these inputs starts a new run."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.files.components import Components
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.history import ChartsByItem
from landscaper.api.kinds.installation import Installation, InstallationSpec
from landscaper.api.kinds.source import Pin
from landscaper.api.kinds.wiring import DataImport, TargetImport, Wiring
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Reason
from landscaper.engine.core import graph
from landscaper.engine.core.grants import is_granted
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.slots import slot_for
from landscaper.engine.inputs.components import fetch_components
from landscaper.engine.inputs.salt import Salt, salt_of
from landscaper.engine.inputs.snapshots import Snapshot, last_snapshot, parent_snapshot
from landscaper.engine.inputs.sources import blueprint_from_source
from landscaper.engine.inputs.stored_values import MAX_IMPORTED, Value, keyed_value, value_of
from landscaper.formats import jsonpath
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import Folder, inner_path
from landscaper.formats.limits import Budget, checked_size


@dataclass(frozen=True)
class Inputs:
    """The blueprint, the resolved imports and the other values that one run is rendered from."""

    key: Key
    path: str
    folder: Folder
    folder_name: str
    wiring: Wiring
    context: str = ""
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
        content = [self.folder.digest, self.wiring.to_json(), self.context, self.data, self.texts, targets]
        content += [self.components.digest] if self.components else []
        content += [self.module_version] if self.module_version else []
        plain = digest([*content, self.sensitive, self.sealed_literals])
        # Of inputs that were rolled back, only the whole digest is stored.
        if not self.holds_secrets or self._digest_with(plain) in self.salt.in_use:
            return plain
        return self.salt.applied(plain)


def tree_force(installation: Installation, inherited: str = "") -> str:
    """Combines the Installation's count of forced tree runs with the digest inherited from its parent."""
    count = installation.status.forced.tree
    return digest([inherited, count], 12) if count else inherited


def targets_in(imported: Any) -> list[Json]:
    """Returns the one Target of an import, or those in its list or map."""
    if isinstance(imported, list):
        return imported
    return [imported] if imported.get("kind") == "Target" else list(imported.values())


def target_identity(imported: Any) -> Any:
    """Returns the name and spec of a Target, or of each in a list or map. Only these count as a change."""
    if isinstance(imported, list):
        return [target_identity(each) for each in imported]
    if imported.get("kind") == "Target":
        return [imported["metadata"]["name"], imported["spec"]]
    return {key: target_identity(each) for key, each in imported.items()}


def gather(view: View, installation: Installation) -> Inputs:
    """Returns the Installation's latest inputs. Raises Waiting if one of them is not available yet."""
    parent = parent_snapshot(view, installation)
    spec = _full_spec(installation, parent)
    for name in spec.depends_on:
        if not graph.sibling(view, name, installation):
            reason = Reason.WAITING_FOR_PREDECESSOR if parent else Reason.MISSING_DEPENDENCY
            raise Waiting(reason, f'it depends on the Installation "{name}", which does not exist')
    if parent and spec.snapshot_ref and spec.snapshot_ref.of_fleet:
        return _fleet_member_inputs(view, installation, parent)
    scope = ImportScope(view, installation, parent)
    data = {wanted.name: scope.data(wanted) for wanted in spec.imports.data}
    targets = {wanted.name: scope.targets(wanted) for wanted in spec.imports.targets}
    sensitive = tuple(sorted(name for name, value in (data | targets).items() if value.sensitive))
    sealed_literals = bool(installation.spec.snapshot_ref and installation.spec.snapshot_ref.sealed)
    fetched = fetch_components(view, installation, spec)
    folder, folder_name, origin = (
        (fetched.blueprint, "", "") if fetched.blueprint else _blueprint(view, installation, spec, parent)
    )
    named = {
        "blueprintDef": spec.blueprint.replace(inline=None),
        "componentDescriptorDef": spec.component_descriptor,
    }
    return Inputs(
        key=installation.key,
        path=installation.path,
        folder=folder,
        folder_name=folder_name,
        wiring=spec.wiring,
        context=spec.context,
        data={name: value.content for name, value in data.items()},
        targets={name: value.content for name, value in targets.items()},
        texts={name: value.text for name, value in data.items() if value.text is not None},
        sensitive=sensitive,
        sealed_literals=sealed_literals,
        inherited_mask=parent.mask if parent and sealed_literals else (),
        parent=installation.parent,
        origins=scope.origins,
        from_exports=frozenset(scope.from_exports),
        tree_force=tree_force(installation, parent.tree_force if parent else ""),
        own_force=installation.status.forced.own,
        restoring=bool(parent and parent.restoring),
        charts=_charts_below(parent, installation.short_name) if parent else {},
        rotated=_rotated(spec, parent) if parent and parent.rotated else (),
        module_version=installation.metadata.annotations.get(names.MODULE_VERSION, ""),
        blueprint_origin=origin + fetched.origin,
        components=fetched.components,
        definitions={name: each.to_json() for name, each in named.items() if each},
    ).salted(view, installation)


def _fleet_member_inputs(view: View, member: Installation, fleet: Snapshot) -> Inputs:
    """Returns the inputs of a Fleet's member. All imports but its Target come from the Fleet's snapshot."""
    scope = ImportScope(view, member, None)
    own = {
        each.name: scope.targets(each)
        for each in member.spec.imports.targets
        if each.name not in fleet.targets
    }
    return Inputs(
        key=member.key,
        path=member.path,
        folder=fleet.folder,
        folder_name=fleet.folder_name,
        wiring=member.spec.wiring,
        context=member.spec.context,
        data=fleet.data,
        targets=fleet.targets | {name: value.content for name, value in own.items()},
        texts=fleet.texts,
        sensitive=tuple(
            sorted({*fleet.sensitive, *(name for name, value in own.items() if value.sensitive)})
        ),
        tree_force=tree_force(member),
        own_force=member.status.forced.own,
        accepted=member.spec.snapshot_ref.accepted_inputs if member.spec.snapshot_ref else (),
        components=fleet.components,
        definitions=fleet.definitions,
    ).salted(view, member)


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
) -> tuple[Folder, str, str]:
    """Returns the blueprint's files, its name for messages, and its origin if it comes from a Source."""
    with located("blueprint"):
        if given := spec.blueprint.source:
            folder, origin = blueprint_from_source(view, installation, given)
            return folder, inner_path(given.path), origin
        if spec.blueprint.inline:
            return spec.blueprint.inline.folder, "", ""
        if not parent or spec.blueprint.path is None:
            raise BadInput("give it as `source` or `inline`; only `landscaper apply` can read a `path`")
        name = inner_path(f"{parent.folder_name}/{inner_path(spec.blueprint.path)}")
        return parent.folder.subfolder(spec.blueprint.path), name, ""


@dataclass
class ImportScope:
    """Resolves imports from the parent's imports, the siblings' exports, or objects in the namespace."""

    view: View
    installation: Installation
    parent: Snapshot | None
    origins: dict[str, str] = field(default_factory=dict)
    from_exports: set[str] = field(default_factory=set)
    visits: Budget = field(default_factory=jsonpath.new_budget)
    room: Budget = field(
        default_factory=lambda: Budget(
            MAX_IMPORTED, f"the imports take more than {MAX_IMPORTED // 2**20} MiB"
        )
    )

    def data(self, wanted: DataImport) -> Value:
        namespace = self.installation.metadata.namespace
        with located(f'import "{wanted.name}"'):
            if wanted.secret_ref:
                value = keyed_value(self.view, Secret, namespace, wanted.secret_ref)
            elif wanted.config_map_ref:
                value = keyed_value(self.view, ConfigMap, namespace, wanted.config_map_ref)
            elif self.parent and wanted.data_ref in self.parent.data:
                value = Value(self.parent.data[wanted.data_ref], wanted.data_ref in self.parent.sensitive)
            elif wanted.namespace and not self.view.has_namespace(wanted.namespace):
                return self._as_last_imported(wanted)
            else:
                value = self._stored(wanted.name, DataObject, wanted.data_ref, wanted.namespace)
            if not wanted.json_path:
                return self._counted(value)
            try:
                found = jsonpath.find_one(wanted.json_path, value.content, self.visits)
            except LookupError:
                raise BadInput(f'the value has nothing at the jsonPath "{wanted.json_path}"') from None
            return self._counted(Value(found, value.sensitive))

    def _as_last_imported(self, wanted: DataImport) -> Value:
        last, name = last_snapshot(self.view, self.installation), wanted.name
        if not last or not last.given or wanted not in last.wiring.imports.data:
            return Value(UNKNOWN)
        given = last.given
        return Value(
            given.data.get(name, last.data.get(name)), name in given.sensitive, given.texts.get(name)
        )

    def _counted(self, value: Value) -> Value:
        """Charges the value to the size of all imports. One object may be imported any number of times."""
        self.room.spend(checked_size(value.content) + len(value.text or ""))
        return value

    def targets(self, wanted: TargetImport) -> Value:
        with located(f'import "{wanted.name}"'):
            if wanted.targets is not None:
                members = [self._target(wanted.name, key) for key in wanted.targets]
                return Value([each.content for each in members], any(each.sensitive for each in members))
            if wanted.target_map is not None:
                named = {name: self._target(wanted.name, key) for name, key in wanted.target_map.items()}
                sensitive = any(each.sensitive for each in named.values())
                return Value({name: each.content for name, each in named.items()}, sensitive)
            if not wanted.keys:
                raise BadInput("give one of target, targets and targetMap")
            if not wanted.target and not self.parent:
                raise BadInput("targetListRef and targetMapRef are for sub-Installations")
            return self._target(wanted.name, wanted.keys[0])

    def _target(self, name: str, key: str) -> Value:
        return self._counted(self._find_target(name, key))

    def _find_target(self, name: str, key: str) -> Value:
        if self.parent and key in self.parent.targets:
            return Value(self.parent.targets[key], key in self.parent.sensitive)
        imported, member = _split_key(key)
        if self.parent and member and imported in self.parent.targets:
            found = member_of(self.parent.targets[imported], member, imported)
            return Value(found, imported in self.parent.sensitive)
        return self._stored(name, Target, key)

    def _require_export_in_revision(self, exporter: Installation, key: str) -> None:
        """Reports a missing import if the exporter stays on a restored revision, which lacks the key."""
        known = self.view.get(Installation, exporter.key)
        if known and (run := known.status.run) and run.restores and run.parts:
            problem = f'{exporter.path} stays on revision {run.restores}, which does not export "{key}"'
            raise Waiting(Reason.MISSING_IMPORT, problem)

    def _stored(
        self, name: str, model: type[DataObject] | type[Target], key: str, namespace: str = ""
    ) -> Value:
        slot, own = slot_for(self.installation, model, key, namespace), self.installation.key
        if not is_granted(self.view, slot, own):
            problem = f'no ExportGrant in the namespace {namespace} gives "{key}" to this one'
            raise Waiting(Reason.MISSING_IMPORT, f'import "{name}": {problem}')
        stored: DataObject | Target | None = self.view.get(slot.model, slot.key)
        exporters = graph.exporters(self.view, slot, self.installation)
        publisher = graph.publisher(stored)
        if exporters and publisher not in [each.name for each in exporters]:
            self._require_export_in_revision(exporters[0], key)
            raise Waiting(
                Reason.WAITING_FOR_PREDECESSOR,
                f"waiting for {graph.path_from(own.namespace, exporters[0])}",
                waiting_for=exporters[0].name,
            )
        if self.parent and not exporters:
            raise Waiting(Reason.WAITING_FOR_PREDECESSOR, f'waiting for the sibling that exports "{key}"')
        withdrawn = publisher and not exporters and not key.startswith("#")
        if not stored or withdrawn:
            problem = f'there is no {model.kind.name} "{key}", and no Installation exports it'
            raise Waiting(Reason.MISSING_IMPORT, f'import "{name}": {problem}')
        if exporters:
            self.from_exports.add(name)
        self.origins[name] = f"exported by {exporters[0].path}" if exporters else f"from the {slot}"
        return value_of(self.view, stored)


def import_name(key: str) -> str:
    """Returns the import that a key refers to, such as "clusters" for the key "clusters[0]"."""
    return _split_key(key)[0]


def _split_key(key: str) -> tuple[str, str]:
    """Splits "clusters[0]" into "clusters" and "0". A key without brackets has an empty second part."""
    name, _, member = key[:-1].rpartition("[")
    return (name, member) if key.endswith("]") and name and member and "]" not in member else (key, "")


def member_of(imported: Any, member: str | int, name: str) -> Json:
    """Returns the Target at an index of a target list, or at a key of a target map."""
    key, is_list = str(member), isinstance(imported, list)
    if not is_list and imported.get("kind") == "Target":
        raise BadInput(f'the import "{name}" is one Target, so it takes no index or key')
    if is_list and re.fullmatch("0|[1-9][0-9]{0,8}", key) and int(key) < len(imported):
        return dict(imported[int(key)])
    if not is_list and key in imported:
        return dict(imported[key])
    known = ", ".join(map(str, range(len(imported))) if is_list else imported)
    raise BadInput(f'the import "{name}" has no Target at [{member}], only at: {known or "none"}')
