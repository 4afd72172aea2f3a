"""Resolves the imports of one Installation to their values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.wiring import DataImport, TargetImport
from landscaper.api.meta.base import Json
from landscaper.api.meta.causes import BlockedImport, ImportProblem, Reason
from landscaper.base.errors import BadInput, located
from landscaper.base.limits import Budget, checked_size
from landscaper.engine.core import graph
from landscaper.engine.core.graph import is_granted
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import MissingImport, Waiting
from landscaper.engine.core.slots import slot_for
from landscaper.engine.inputs.snapshots import Snapshot, import_label, last_snapshot
from landscaper.engine.inputs.sources import image_of
from landscaper.engine.inputs.stored_values import MAX_IMPORTED, Value, keyed_value, text_value, value_of
from landscaper.engine.parts.references import is_reference
from landscaper.formats import jsonpath
from landscaper.formats.diff import UNKNOWN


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

    def all_data(self, imports: Sequence[DataImport]) -> dict[str, Value]:
        """If one is missing, the error lists all that are."""
        values: dict[str, Value] = {}
        for index, wanted in enumerate(imports):
            try:
                values[wanted.name] = self.data(wanted)
            except MissingImport as error:
                error.blocked_imports = tuple(self._missing(imports[index:]))
                raise
        return values

    def _missing(self, imports: Sequence[DataImport]) -> Iterator[BlockedImport]:
        for wanted in imports:
            with suppress(Waiting, BadInput):
                try:
                    self.data(wanted)
                except MissingImport as error:
                    yield BlockedImport(name=wanted.name, problem=error.problem.value)

    def data(self, wanted: DataImport) -> Value:
        namespace = self.installation.metadata.namespace
        read = text_value if wanted.as_text else keyed_value
        with located(import_label(wanted.name)):
            if wanted.secret_ref:
                value = read(self.view, Secret, namespace, wanted.secret_ref)
            elif wanted.config_map_ref:
                value = read(self.view, ConfigMap, namespace, wanted.config_map_ref)
            elif wanted.source_ref:
                value = Value(image_of(self.view, namespace, wanted.source_ref))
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
        with located(import_label(wanted.name)):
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
            raise MissingImport(problem)

    def _stored(
        self, name: str, model: type[DataObject] | type[Target], key: str, namespace: str = ""
    ) -> Value:
        slot, own = slot_for(self.installation, model, key, namespace), self.installation.key
        if not is_granted(self.view, slot, own):
            problem = f'no ExportGrant in the namespace {namespace} gives "{key}" to this one'
            raise MissingImport(f"{import_label(name)}: {problem}", ImportProblem.NOT_GRANTED)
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
            if model is Target and key == names.DEFAULT_TARGET:
                problem += (
                    ". A part that names no Target deploys to that one; create it, or set `spec.target`"
                )
            raise MissingImport(f"{import_label(name)}: {problem}")
        if exporters:
            self.from_exports.add(name)
        self.origins[name] = f"exported by {exporters[0].path}" if exporters else f"from the {slot}"
        return value_of(self.view, stored)


def import_name(key: str) -> str:
    """Returns the import that a key refers to, such as "clusters" for the key "clusters[0]"."""
    return key if is_reference(key) else _split_key(key)[0]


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
