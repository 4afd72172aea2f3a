"""Lists an Installation's imports with their origins, and its exports with their importers.

It reads no Secret, so it cannot return a sensitive value. What is wrong with a Secret, a ConfigMap or
anything in a namespace that cannot be seen is taken from the importer's own status.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from landscaper.api import names
from landscaper.api.builtin import Namespace
from landscaper.api.kinds.data import DataObject, ExportGrant, Target
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.wiring import DataImport
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import ImportProblem
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.describe.states import State
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import View
from landscaper.engine.core.slots import Slot, slot_for
from landscaper.engine.inputs.scope import import_name
from landscaper.engine.parts.references import ALL_OUTPUTS
from landscaper.engine.parts.wiring import wiring_of

Holder = Literal["DataObject", "Target", "Secret", "ConfigMap", "Source", "Parent", "Value", "Mapping"]


class Problem(NamedTuple):
    state: State
    words: str


MISSING = Problem(State.BLOCKED, "missing")
_PROBLEMS: dict[str, Problem] = {
    ImportProblem.MISSING: MISSING,
    ImportProblem.KEY_MISSING: Problem(State.BLOCKED, "key missing"),
    ImportProblem.NOT_GRANTED: Problem(State.BLOCKED, "not granted"),
    ImportProblem.UPSTREAM_FAILED: Problem(State.FAILED, "upstream failed"),
}


class Port(NamedTuple):
    """One import or export."""

    name: str
    holder: Holder
    """What holds the value: an object, an import of the parent, or the Installation's own spec."""
    key: str = ""
    peers: tuple[Installation, ...] = ()
    """The exporters of an import, or the importers of an export."""
    missing: bool = False
    sensitive: bool = False
    """Whether it is in a Secret, or is a Target, which may hold credentials."""
    value: tuple[Any, ...] = ()
    """The value that the holder has now, if it is known and not sensitive. There is at most one."""
    json_path: str = ""
    is_foreign: bool = False
    """Whether it is imported from another namespace."""
    is_hidden: bool = False
    """Whether that namespace cannot be seen."""
    reported: str = ""
    """The ImportProblem that a status or the grants tell of."""

    @property
    def problem(self) -> Problem | None:
        """What keeps the import from arriving, if that is known."""
        return _PROBLEMS.get(self.reported, MISSING if self.missing and not self.peers else None)

    @property
    def label(self) -> str:
        """The name to show. Parts name their Target in `target`, and the import for it is generated."""
        is_generated = any(text.startswith(("targets.", 'targets["')) for text in (self.name, self.key))
        return "target" if is_generated else "all outputs" if self.name == ALL_OUTPUTS else self.name


def imports_of(view: View, own: Installation) -> Iterator[Port]:
    spec, reported = wiring_of(own.spec), _reported_problems(view, own)
    for data in spec.imports.data:
        port = _data_import(view, own, data)
        problem = reported.get(data.name, port.reported)
        if port.is_foreign and any(view.memoized(_is_behind_failure, peer.key) for peer in port.peers):
            problem = problem or ImportProblem.UPSTREAM_FAILED
        yield port._replace(json_path=data.json_path, reported=problem) if problem or data.json_path else port
    for target in spec.imports.targets:
        for key in target.keys:
            yield _from_slot(view, own, target.name, key, slot_for(own, Target, key))
    yield from (Port(name, "Value", value=(value,)) for name, value in spec.values.items())
    yield from (Port(name, "Mapping") for name in spec.import_data_mappings)


def exports_of(view: View, own: Installation) -> Iterator[Port]:
    exports = wiring_of(own.spec).exports
    slots = [(data.name, data.data_ref, slot_for(own, DataObject, data.data_ref)) for data in exports.data]
    slots += [
        (one.name, one.target, slot_for(own, Target, one.target)) for one in exports.targets if one.target
    ]
    for name, key, slot in slots:
        yield _stored(view, name, key, slot, graph.granted_importers(view, slot))


def origins_of(view: View, own: Installation, port: Port) -> Iterator[Port]:
    """Follows an import that parents pass on up to where it comes from.

    A list of Targets has several origins. The last is yielded first, since a mapping comes last and wins over
    an import of the same name.
    """

    def follow(port: Port, ancestors: Sequence[Installation]) -> Iterator[Port]:
        given = imports_of(view, ancestors[0]) if port.holder == "Parent" and ancestors else ()
        found = [outer for outer in given if outer.name == import_name(port.key)]
        if not found:
            yield port
        for outer in reversed(found):
            json_path = f"{outer.json_path} {port.json_path}".strip()
            yield from follow(outer._replace(name=port.name, json_path=json_path), ancestors[1:])

    return follow(port, controls_of(view, own).lineage[1:])


def _reported_problems(view: View, own: Installation) -> dict[str, str]:
    """A Fleet resolves the imports for its members, so it is the one that reports them."""
    fleet = own.metadata.labels.get(names.FLEET)
    reporters = own, view.get(Fleet, Key(own.key.namespace, fleet)) if fleet else None
    return {
        blocked.name: blocked.problem
        for reporter in reporters
        if reporter and (cause := reporter.status.cause) and cause.blocked_imports
        if cause.originates_in(reporter) and is_observed(reporter)
        for blocked in cause.blocked_imports
    }


def _is_behind_failure(view: View, exporter: Key) -> bool:
    """Whether it has failed or waits for a failure, as far as that can be seen."""

    def unfinished(keys: Iterable[Key]) -> list[Installation]:
        found = (view.get(Installation, key) for key in keys)
        return [own for own in found if own and own.status.phase != Phase.SUCCEEDED]

    frontier, seen = unfinished([exporter]), {exporter}
    for own in frontier:
        problems = _reported_problems(view, own).values()
        if own.status.phase in FAILED_PHASES or ImportProblem.UPSTREAM_FAILED in problems:
            return True
        before = set(graph.predecessors(view, own.key)) - seen
        seen |= before
        frontier += unfinished(before)
    return False


def _data_import(view: View, own: Installation, data: DataImport) -> Port:
    if data.secret_ref:
        return Port(data.name, "Secret", data.secret_ref.name, sensitive=True)
    if data.config_map_ref:
        return Port(data.name, "ConfigMap", data.config_map_ref.name)
    if data.source_ref:
        followed = Key(own.key.namespace, data.source_ref)
        source, missing = view.get(Source, followed), view.is_missing(Source, followed)
        image = source.status.image if source else None
        return Port(data.name, "Source", data.source_ref, missing=missing, value=(image,) if image else ())
    slot = slot_for(own, DataObject, data.data_ref, data.namespace)
    if slot.key.namespace == own.key.namespace:
        return _from_slot(view, own, data.name, data.data_ref, slot)
    key = f"{data.namespace}:{data.data_ref}"
    if not view.has_namespace(slot.key.namespace):
        return Port(data.name, "DataObject", key, is_foreign=True, is_hidden=True)
    # A grant selects namespaces by their labels.
    can_tell = view.has_loaded(ExportGrant, slot.key.namespace) and view.get(
        Namespace, Key("", own.key.namespace)
    )
    problem = ImportProblem.NOT_GRANTED if can_tell and not graph.is_granted(view, slot, own.key) else ""
    return _from_slot(view, own, data.name, key, slot)._replace(is_foreign=True, reported=problem)


def _from_slot(view: View, own: Installation, name: str, key: str, slot: Slot) -> Port:
    exporters = graph.exporters(view, slot, own)
    if own.parent and not exporters:
        return Port(name, "Parent", key, sensitive=slot.model is Target)
    return _stored(view, name, key, slot, exporters)


def _stored(view: View, name: str, key: str, slot: Slot, peers: Sequence[Installation]) -> Port:
    missing = view.is_missing(slot.model, slot.key)
    if slot.model is Target:
        return Port(name, "Target", key, tuple(peers), missing=missing, sensitive=True)
    stored = view.get(DataObject, slot.key)
    sensitive = bool(stored and stored.secret_ref)
    value = (stored.data,) if stored and not sensitive else ()
    return Port(name, "DataObject", key, tuple(peers), missing=missing, sensitive=sensitive, value=value)
