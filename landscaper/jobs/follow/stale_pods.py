"""Names the pods that still have an old value of a ConfigMap or Secret in their environment.

Before a job changes such an object, it notes which containers run on the present values. The notes are saved
with the inventory, so they outlast a job that fails. A note holds until its container is gone or has
restarted, or until the values are back. No clocks are compared.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.api.builtin import POD
from landscaper.api.meta.base import Json, Key, Model
from landscaper.apply.model.desired import Desired
from landscaper.apply.model.inventory import Identity
from landscaper.apply.model.pod_config import configs_among, env_sources, pod_spec_of, values_of
from landscaper.apply.wait.diagnosis import selector_text
from landscaper.base.advice import kubectl
from landscaper.base.digests import digest
from landscaper.base.errors import listed_briefly
from landscaper.base.masking import masked
from landscaper.base.tasks import concurrently
from landscaper.base.values import map_at, merged
from landscaper.jobs.check import Check
from landscaper.jobs.inventory import JobInventory
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Forbidden
from landscaper.runtime.watch import Located

_NOTE = "stalePods"
_SHOWN = 5


class _Reader(Model):
    """One run of a container, and the values that it has taken from one ConfigMap or Secret."""

    pod: str
    run: str
    """The pod's UID, the container's name and its restart count."""
    selector: str
    command: str
    """The arguments with which kubectl replaces the pod."""
    source: Identity
    keys: list[str] | None = None
    values: str
    """A digest, which is stored only in the item's state Secret."""


async def note_readers(inventory: JobInventory, objects: list[Desired]) -> None:
    """Notes the containers whose variables the job is about to change. Call it before `save`."""
    # A hook is not checked between jobs, so nothing would take its pods out of the status.
    if inventory.is_new or names.HOOK in inventory.job.channel.item.metadata.annotations:
        return
    client, configs = inventory.context.client, configs_among(objects)
    workloads = [
        (one, sources)
        for one in objects
        if (sources := {found.source for found in env_sources(pod_spec_of(one), one.key.namespace)})
    ]
    read = [config for identity, config in configs.items() if any(identity in one for _, one in workloads)]
    present = await concurrently(lambda config: client.get(config.kind, config.key), read)
    changing = {
        config.entry.identity: live
        for config, live in zip(read, present, strict=True)
        if values_of(live) != values_of(config.body)
    }
    affected = [one for one, sources in workloads if not sources.isdisjoint(changing)]
    found = await concurrently(partial(_readers_in, client, changing), affected)
    # A container that is noted already runs on still older values.
    readers = [*(reader for some in found for reader in some), *_noted(inventory)]
    _note(inventory, list({(reader.run, reader.source): reader for reader in readers}.values()))


async def settle_readers(
    inventory: JobInventory, objects: list[Desired], applied: Mapping[Located, Json]
) -> str:
    """Forgets the containers that are up to date after the job, and returns a message about the others."""
    if not (readers := _noted(inventory)):
        return ""
    latest = {
        identity: merged(applied[config.kind, config.key], config.manifest.patch_after_deployment or {})
        for identity, config in configs_among(objects).items()
        if (config.kind, config.key) in applied
    }
    readers = [
        reader
        for reader in readers
        if reader.source in latest and reader.values != digest(values_of(latest[reader.source], reader.keys))
    ]
    readers = await _still_running(inventory.context.client, readers)
    _note(inventory, readers)
    await inventory.save()
    return _message(readers)


async def follow_stale_pods(check: Check, inventory: JobInventory) -> None:
    """Takes the pods that have been replaced out of the item's status."""
    if not check.item.status.restart_needed:
        return
    job, client, followed = inventory.job, inventory.context.client, check.state.wakeups.followed("pods")
    if not followed.begin():
        return
    readers, connect = _noted(inventory), await job.connector()
    pods = {Key(reader.source.namespace, reader.pod) for reader in readers}
    for namespace in {pod.namespace for pod in pods}:
        try:
            watch = await job.services.watches.get(client, POD, "", namespace, connect)
            await followed.listen(watch, [pod for pod in pods if pod.namespace == namespace])
        except ApiError:
            followed.poll()
    message = masked(_message(await _still_running(client, readers)), check.secrets)
    if message != check.item.status.restart_needed:
        followed.slow_down()
        await check.change_status(lambda status: status.replace(restart_needed=message))
    if not message:
        followed.stop()


async def _readers_in(
    client: Client, changing: Mapping[Identity, Json | None], workload: Desired
) -> list[_Reader]:
    if not (live := await client.get(workload.kind, workload.key)):
        return []
    namespace, selector = workload.key.namespace, selector_text(live["spec"]["selector"])
    waits_for_deletion = map_at(live, "spec", "updateStrategy").get("type") == "OnDelete"
    restart = f"rollout restart {workload.kind.name.lower()}/{workload.key.name}"
    readers = []
    for pod in await _pods(client, namespace, selector):
        name, runs = key_of(pod).name, _runs_of(pod)
        readers += [
            _Reader(
                pod=name,
                run=runs[container],
                selector=selector,
                command=f"delete pod {name}" if waits_for_deletion else restart,
                source=source,
                keys=keys,
                values=digest(values_of(changing[source], keys)),
            )
            for container, source, keys in env_sources(pod["spec"], namespace)
            if source in changing and container in runs
        ]
    return readers


async def _still_running(client: Client, readers: list[_Reader]) -> list[_Reader]:
    selections = {(reader.source.namespace, reader.selector) for reader in readers}
    listed = await concurrently(lambda selection: _pods(client, *selection), selections)
    runs = {run for pods in listed for pod in pods for run in _runs_of(pod).values()}
    return [reader for reader in readers if reader.run in runs]


async def _pods(client: Client, namespace: str, selector: str) -> list[Json]:
    # An item does not need the right to list pods.
    with suppress(Forbidden):
        return await client.list_all(POD, namespace, {"labelSelector": selector})
    return []


def _runs_of(pod: Json) -> dict[str, str]:
    """Identifies the present run of each container. One that waits to start will read the new values."""
    status, spec = pod.get("status") or {}, pod["spec"]
    if status.get("phase") != "Running" or "deletionTimestamp" in pod["metadata"]:
        return {}
    reported = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    by_name = {container["name"]: container for container in reported}
    containers = (container["name"] for container in (*spec.get("initContainers", ()), *spec["containers"]))
    return {
        name: f"{pod['metadata']['uid']}/{name}/{map_at(by_name, name).get('restartCount', 0)}"
        for name in containers
        if "waiting" not in map_at(by_name, name, "state")
    }


def _noted(inventory: JobInventory) -> list[_Reader]:
    return [_Reader.model_validate(note) for note in inventory.notes.get(_NOTE, ())]


def _note(inventory: JobInventory, readers: list[_Reader]) -> None:
    inventory.notes.pop(_NOTE, None)
    if readers:
        inventory.notes[_NOTE] = [reader.to_json() for reader in readers]


def _message(readers: list[_Reader]) -> str:
    if not readers:
        return ""
    pods = sorted({reader.pod for reader in readers})
    sources = sorted({str(reader.source) for reader in readers})
    commands = sorted({kubectl(reader.source.namespace, *reader.command.split()) for reader in readers})
    more = f" (and {len(commands) - _SHOWN} more)" if len(commands) > _SHOWN else ""
    return (
        f"old values of {listed_briefly(sources, _SHOWN)} are still in the environment of these pods: "
        f"{listed_briefly(pods, _SHOWN)}. To restart them, run: {'; '.join(commands[:_SHOWN])}{more}. "
        "With `restartOnConfigChange: true`, the item restarts its workloads itself"
    )
