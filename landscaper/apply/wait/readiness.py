"""Waits until applied objects are ready, custom checks hold, and exports have values."""

from collections.abc import Iterable, Mapping
from typing import Any

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.health.checks import unmet_requirement
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.health.judge import waits_for
from landscaper.apply.health.verdict import Verdict
from landscaper.apply.model.options import CheckedObject, CustomCheck, Export, ObjectName
from landscaper.apply.wait.diagnosis import OnPods
from landscaper.apply.wait.pod_output import Log
from landscaper.apply.wait.workloads import OnUnready, wait_and_diagnose
from landscaper.base.errors import BadInput
from landscaper.formats import jsonpath
from landscaper.kube.client import Client, key_of
from landscaper.runtime.watch import Located, Progress, Selection, selections_for, wait_until


async def wait_until_ready(
    client: Client,
    applied: Mapping[Located, Json],
    progress: Progress,
    log: Log = lambda _: None,
    on_unready: OnUnready = lambda _: None,
    judge: ItemJudge | None = None,
    item: Key | None = None,
    on_pods: OnPods | None = None,
) -> None:
    by_default = (judge or ItemJudge(client)).by_default
    judged: dict[Located, tuple[Json, Verdict]] = {}

    async def why_waiting(kind: Kind, obj: Json | None) -> str | None:
        if not obj:
            # A Job's time to live has run out, which starts only once it has finished.
            return None if kind.name == "Job" else ": it does not exist"
        # Each change to one object asks about all, and a rule in CEL costs a call to a worker.
        place = kind, key_of(obj)
        if place not in judged or judged[place][0] is not obj:
            judged[place] = obj, await by_default(kind, obj)
        cause = waits_for(judged[place][1])
        return cause and f": {cause}"

    await wait_and_diagnose(client, applied, why_waiting, progress, log, on_unready, item, on_pods)


async def wait_for_check(client: Client, check: CustomCheck, namespace: str, progress: Progress) -> None:
    def unmet(places: Iterable[Located], seen: Mapping[Located, Json]) -> str | None:
        budget = jsonpath.new_budget()
        for kind, key in places:
            obj = seen.get((kind, key))
            if cause := unmet_requirement(check, obj, budget) if obj else "it does not exist":
                return f'readiness check "{check.name}" waits for {kind.name} {key}: {cause}'
        return None

    if named := [await locate(client, name, namespace) for name in check.resource_selector]:
        await wait_until(client, selections_for(named), lambda seen: unmet(named, seen), progress)
    if selector := check.label_selector:
        kind = await client.kind(selector.api_version, selector.kind)
        labels = ",".join(f"{name}={value}" for name, value in selector.match_labels.items())
        if any(
            character in "".join([*selector.match_labels, *selector.match_labels.values()])
            for character in ",=!() "
        ):
            raise BadInput(f'readiness check "{check.name}": "{labels}" are no valid labels')
        nothing = f'readiness check "{check.name}" waits for a {kind.name} with the labels {labels}'
        selection = Selection(kind, "", (("labelSelector", labels),))
        await wait_until(client, [selection], lambda seen: unmet(seen, seen) if seen else nothing, progress)


async def read_export(
    client: Client, export: Export, namespace: str, progress: Progress, fresh: Mapping[Located, Json] = {}
) -> Any:
    """The objects in `fresh` have just been written, and are not read again."""
    if not export.from_resource:
        raise BadInput(f'export "{export.key}" needs fromResource')
    place = await locate(client, export.from_resource, namespace)
    value = await _field(client, place, export.json_path, export.key, progress, fresh.get(place))
    if not (further := export.from_object_ref):
        return value
    place = await locate_referred(client, export, value, place[1].namespace or namespace)
    return await _field(client, place, further.json_path, export.key, progress)


async def locate_referred(client: Client, export: Export, value: Any, namespace: str) -> Located:
    """Returns the object that an export with `fromObjectRef` refers to, given the value at its `jsonPath`."""
    further = export.from_object_ref
    assert further
    reference = value if isinstance(value, dict) else {"name": value}
    if not isinstance(name := reference.get("name"), str) or not name:
        raise BadInput(f'export "{export.key}": {export.json_path} holds no reference with a name')
    referred = ObjectName(api_version=further.api_version, kind=further.kind, name=name)
    return await locate(client, referred, str(reference.get("namespace") or namespace))


async def _field(
    client: Client, place: Located, path: str, export: str, progress: Progress, obj: Json | None = None
) -> Any:
    kind, key = place
    found = []

    def check(seen: Mapping[Located, Json | None]) -> str | None:
        if not seen.get(place):
            return f'export "{export}" waits for {kind.name} {key}, which does not exist'
        try:
            found.append(jsonpath.find_one(path, seen[place]))
        except LookupError:
            return f'export "{export}" waits for {kind.name} {key} to have {path}'
        return None

    if check({place: obj or await client.get(kind, key)}):
        await wait_until(client, selections_for([place]), check, progress)
    return found[0]


async def locate(client: Client, name: ObjectName | CheckedObject, namespace: str) -> Located:
    kind = await client.kind(name.api_version, name.kind)
    return kind, Key((name.namespace or namespace) if kind.namespaced else "", name.name)
