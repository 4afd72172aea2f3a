"""The steps that turn Gardener Landscaper's objects into ours. Objects keep their names and UIDs."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from landscaper.api import names
from landscaper.api.builtin import CRD, content_of
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.model.inventory import VERSION, Entry, Inventory
from landscaper.engine.blueprint.executions import TAKEN_OVER
from landscaper.engine.inputs.template_state import state_data
from landscaper.formats import yaml
from landscaper.formats.folders import decoded
from landscaper.jobs.archives import Archives
from landscaper.jobs.storage import State
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import NotFound
from landscaper.kube.secrets import SecretStore, owned_by
from landscaper.operations.move.contents import labels_of
from landscaper.operations.take_over.survey import EXECUTION, Survey, owner_of

CONTAINER = names.qualified_type("container")
_HELM, _MANIFEST = names.qualified_type("helm"), names.qualified_type("kubernetes-manifest")
_CONTAINER_DEPLOYER = f"container.deployer.{names.GROUP}"


class Step(NamedTuple):
    description: str
    run: Callable[[Client], Awaitable[Any]]


def conversion_steps(survey: Survey) -> Iterator[Step]:
    for installation in survey.installations:
        yield from _installation_steps(survey, installation)
    for value in survey.values:
        yield _value_step(value)


def removal_steps(survey: Survey) -> Iterator[Step]:
    """These come after all others, since the garbage collector deletes what an Execution still owns."""
    for execution in survey.executions:
        yield Step(f"delete Execution {key_of(execution)}", partial(_delete_execution, key_of(execution)))


async def remove_execution_kind(client: Client) -> None:
    await client.delete(CRD, Key("", f"{EXECUTION.plural}.{names.GROUP}"))


def _installation_steps(survey: Survey, installation: Json) -> Iterator[Step]:
    key, items = key_of(installation), survey.items_of(installation)
    if states := survey.states_of(installation):
        yield Step(
            f"keep the templates' state of Installation {key}", partial(_store_template_state, key, states)
        )
    for item in items:
        yield from _item_steps(survey, installation, item)
    children = survey.children_of(installation)
    objects = {
        "items": {labels_of(item)[names.ITEM_NAME]: key_of(item).name for item in items},
        "subinstallations": {
            child["metadata"]["annotations"][names.SUBINSTALLATION_NAME]: key_of(child).name
            for child in children
        },
    }
    installed = {part: {"objects": found} for part, found in objects.items() if found}
    status = {"installed": installed, "executionRef": None, "importsHash": None, "subInstCache": None}
    listed = ", ".join(name for found in objects.values() for name in found)
    yield Step(
        f"record the parts of Installation {key}: {listed or 'none'}",
        lambda client: client.patch(Installation.kind, key, {"status": status}, "status"),
    )


async def _store_template_state(key: Key, states: list[Json], client: Client) -> None:
    # The name of such a Secret is a hash of its execution's name, which only the blueprint tells.
    found = {
        f"{TAKEN_OVER}/{key_of(secret).name}": yaml.load(
            decoded(content_of(secret)["config"], key_of(secret).name)
        )
        for secret in states
    }
    secrets = SecretStore(client, key.namespace, {names.INSTALLATION: key.name})
    await secrets.put(names.part_name(key.name, "state"), state_data(found))


def _item_steps(survey: Survey, installation: Json, item: Json) -> Iterator[Step]:
    key, kind, status = key_of(item), item["spec"]["type"], item.get("status") or {}
    if kind in (_MANIFEST, _HELM):
        entries = _entries_in(status.get("providerStatus") or {})
        inventory = Inventory(
            version=VERSION, entries=entries, notes={"takenOver": True} if kind == _HELM else {}
        )
        holds = f"{len(entries)} objects" if entries or kind == _MANIFEST else "its Helm release"
        yield Step(
            f"write the inventory of DeployItem {key}: {holds}", partial(_store, key, inventory.to_json())
        )
    elif kind == CONTAINER and status.get("lastReconcileTime"):
        chunks = _newest_chunks(survey, key)
        held = "with its state" if chunks else "for which this cluster has no state"
        yield Step(
            f"record the container of DeployItem {key}, {held}", partial(_store_container, key, chunks)
        )
    name = key_of(installation).name
    owner = owned_by(Installation.kind, name, installation["metadata"]["uid"])
    metadata = {
        "labels": {names.INSTALLATION: name, f"execution.{names.GROUP}/managed-by": None},
        "annotations": {names.ITEM_NAME: labels_of(item)[names.ITEM_NAME]},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    yield Step(f"give DeployItem {key} to its Installation", partial(_patch, DeployItem.kind, key, metadata))


def _entries_in(provider_status: Json) -> tuple[Entry, ...]:
    entries = []
    for managed in provider_status.get("managedResources") or ():
        resource, policy = managed["resource"], managed.get("policy")
        if policy != "ignore":
            fields = {
                name: resource.get(name, "") for name in ("apiVersion", "kind", "namespace", "name", "uid")
            }
            fields |= {
                name: managed[name]
                for name in ("annotateBeforeDelete", "patchBeforeDelete")
                if managed.get(name)
            }
            entries.append(Entry.model_validate(fields | {"keep": policy == "keep"}))
    return tuple(entries)


def _newest_chunks(survey: Survey, item: Key) -> list[Json]:
    """Gardener's container deployer stores each state as numbered parts of an archive, with a common UUID."""

    def annotation(secret: Json, name: str) -> str:
        return str(secret["metadata"]["annotations"][f"{_CONTAINER_DEPLOYER}/{name}"])

    wanted = {f"deployitem.{_CONTAINER_DEPLOYER}/{field}": value for field, value in item._asdict().items()}
    own = [secret for secret in survey.container_states if wanted.items() <= labels_of(secret).items()]
    newest = max(own, key=lambda secret: secret["metadata"]["creationTimestamp"], default=None)
    chunks = [secret for secret in own if newest and annotation(secret, "uuid") == annotation(newest, "uuid")]
    return sorted(chunks, key=lambda chunk: int(annotation(chunk, "num")))


async def _store_container(item: Key, chunks: list[Json], client: Client) -> None:
    parts = await Archives(client, item).store(b"".join(content_of(chunk)["config"] for chunk in chunks))
    await _store(item, {"version": 1, "hasRun": True, "state": parts}, client)


async def _store(item: Key, value: Json, client: Client) -> None:
    state = State(client, item)
    if await state.load() is None:
        await state.save(value)


def _value_step(value: Json) -> Step:
    key, kind = key_of(value), Target.kind if value["kind"] == Target.kind.name else DataObject.kind
    is_export = labels_of(value).get(names.DATA_SOURCE_TYPE) == "export"
    if kind == DataObject.kind and not is_export:
        return Step(
            f"delete DataObject {key}, a copy of another value", lambda client: client.delete(kind, key)
        )
    # Items use the copy of an imported Target until their next job. It then goes like a withdrawn export.
    metadata = {"labels": {names.INSTALLATION: owner_of(value).name}, "ownerReferences": None}
    what = "an export" if is_export else "a copy that goes once no item uses it"
    return Step(f"mark {kind.name} {key} as {what}", partial(_patch, kind, key, metadata))


async def _patch(kind: Kind, key: Key, metadata: Json, client: Client) -> None:
    await client.patch(kind, key, {"metadata": metadata})


async def _delete_execution(key: Key, client: Client) -> None:
    with suppress(NotFound):
        await _patch(EXECUTION, key, {"finalizers": None}, client)
    await client.delete(EXECUTION, key)
