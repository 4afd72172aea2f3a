"""Asks deployers what jobs would change, through DeployItemPreviews that are deleted afterwards.

A DeployItemPreview costs six writes or more, so many jobs share one. A deployer need answer only the first of
them: it may be of an earlier release, or serve another shard than the others'. The rest is then asked again.
"""

import asyncio
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.kinds.deployitem import CONFIG_KEY, SENSITIVE_KEY, DeployItem
from landscaper.api.kinds.preview import (
    INPUTS_KEY,
    MAX_OTHERS,
    DeployItemPreview,
    DeployItemPreviewSpec,
    DeployItemPreviewStatus,
    PreviewAnswer,
    PreviewedJob,
    PreviewInputs,
    ReportedObjects,
)
from landscaper.api.meta.base import Json, Key, LocalReference
from landscaper.base.tasks import concurrently
from landscaper.engine.simulation.planner import PreviewRequest, PreviewResponse
from landscaper.formats.compression import packed, unpacked
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, NotFound
from landscaper.kube.secrets import SecretStore, owned_by
from landscaper.runtime.watch import Changes, Selection, Watch

_DELETION_PICKUP_SECONDS = 20
_DELETION_SECONDS = 300
_OPEN_AT_ONCE = 16
# The JSON of the jobs that share a DeployItemPreview, with their inputs. It fits the object and its Secret.
_BATCH_BYTES = SECRET_SIZE_LIMIT // 2

# The namespace, the type and the Target. Jobs that agree in them go to the same deployer, or to its shards.
_Route = tuple[str, str, str]


class Previewer:
    def __init__(self, client: Client, pickup_seconds: float, ttl_seconds: float) -> None:
        self._client = client
        self._pickup_seconds = pickup_seconds
        self._ttl = f"{round(ttl_seconds)}s"
        self._unserved: set[_Route] = set()
        self._watches: dict[str, Watch] = {}
        self._open: set[Key] = set()
        self._closings = Changes()

    async def aclose(self) -> None:
        """After an interrupt, it waits for the previews that are still being deleted."""
        while self._open:
            await self._closings.since(self._closings.count)
        while self._watches:
            await self._watches.popitem()[1].close()

    async def previews(self, requests: Sequence[PreviewRequest]) -> list[PreviewResponse]:
        """Returns the responses in the order of the requests."""
        responses: dict[int, PreviewResponse] = {}

        async def answer(waiting: list[int]) -> None:
            shares = True
            while waiting:
                asked = waiting if shares else waiting[:1]
                answers = await self._ask([requests[index] for index in asked])
                responses.update({asked[position]: response for position, response in answers.items()})
                waiting = [index for index in waiting if index not in responses]
                # A deployer that has answered none of the others is not sent them again and again.
                shares = len(answers) > 1

        await concurrently(answer, _batches(requests), _OPEN_AT_ONCE)
        return [responses[index] for index in range(len(requests))]

    async def preview(self, request: PreviewRequest) -> PreviewResponse:
        return (await self._ask([request]))[0]

    async def _ask(self, requests: Sequence[PreviewRequest]) -> dict[int, PreviewResponse]:
        """Makes one DeployItemPreview. Returns the responses by position, and always one for the first."""
        first, *others = requests
        if first.obstacle:
            return {0: _unavailable(first.obstacle)}
        jobs = tuple(
            PreviewedJob(item=other.spec.item, item_name=other.spec.item_name, action=other.spec.action)
            for other in others
        )
        spec, namespace = first.spec.replace(ttl=self._ttl, others=jobs), first.item.key.namespace
        no_deployer = {0: _unavailable(f"no deployer of {spec.item.type} answers previews")}
        if _route(first) in self._unserved:
            return no_deployer
        key = Key(namespace, names.part_name(spec.item_name, f"preview-{secrets.token_hex(8)}"))
        given = {str(n): other.inputs for n, other in enumerate(others) if other.inputs != PreviewInputs()}
        if inputs := first.inputs.replace(others=given).to_json():
            spec = spec.replace(inputs_ref=LocalReference(name=key.name))
            if len(packed(inputs)) > SECRET_SIZE_LIMIT:
                return {0: _unavailable("its inputs take more than 1 MiB compressed")}
        kind, store = DeployItemPreview.kind, SecretStore(self._client, namespace)
        made = [key.name] if inputs else []
        self._open.add(key)
        try:
            stored = await self._client.create(kind, DeployItemPreview.manifest(key, spec=spec.to_json()))
            if inputs:
                owner = owned_by(kind, key.name, stored["metadata"]["uid"])
                await store.add(key.name, {INPUTS_KEY: packed(inputs)}, ownerReferences=[owner])
            if not (status := await self._status(stored)):
                self._unserved.add(_route(first))
                return no_deployer
            made += [ref.name for ref in (status.export_ref, status.objects_ref, *status.others_refs) if ref]
            return await _responses(store, status)
        except NotFound as error:
            return {0: _unavailable(str(error))}
        finally:
            await self._delete(key, made)

    async def _delete(self, key: Key, secret_names: list[str]) -> None:
        """If this fails, the controller deletes the preview and its Secrets after its time to live."""
        try:
            with suppress(ApiError):
                for name in secret_names:
                    await SecretStore(self._client, key.namespace).delete(name)
                await self._client.delete(DeployItemPreview.kind, key)
        finally:
            self._open.remove(key)
            self._closings.notify()

    async def _status(self, created: Json) -> DeployItemPreviewStatus | None:
        """Waits for the preview's final status. It returns None if no deployer picks it up in time."""
        key, checked = key_of(created), None
        watch = self._watch_of(key.namespace)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pickup_seconds or None) as pickup:
                for informer in watch.informers:
                    informer.wrote(created)
                async for _ in watch:
                    if not (latest := watch.objects.get((DeployItemPreview.kind, key))):
                        raise NotFound("the preview was deleted before it was answered")
                    if latest is checked:
                        continue  # Another preview has changed.
                    checked, status = latest, DeployItemPreviewStatus.model_validate(latest.get("status", {}))
                    if status.phase:
                        pickup.reschedule(None)
                    if status.is_final:
                        return status
        return None

    def _watch_of(self, namespace: str) -> Watch:
        """All previews of a namespace share one watch, as each watch costs a list and a connection."""
        if namespace not in self._watches:
            self._watches[namespace] = Watch(self._client)
            self._watches[namespace].start(Selection(DeployItemPreview.kind, namespace))
        return self._watches[namespace]


async def preview_deletion(
    client: Client, items: Sequence[DeployItem], deleted_roots: tuple[str, ...]
) -> list[DeployItemPreviewStatus]:
    """Returns a preview of each item's uninstall. One that cannot be had is Unavailable, and says why."""
    previewer = Previewer(client, _DELETION_PICKUP_SECONDS, _DELETION_SECONDS)
    deadline = asyncio.get_running_loop().time() + _DELETION_SECONDS

    async def preview(item: DeployItem) -> DeployItemPreviewStatus:
        spec = DeployItemPreviewSpec(
            item=item.spec, item_name=item.name, action="Delete", deleted_roots=deleted_roots
        )
        try:
            async with asyncio.timeout_at(deadline):
                return (
                    await previewer.preview(PreviewRequest(item, item.name, spec, PreviewInputs()))
                ).status
        except TimeoutError:
            return _unavailable("its deployer did not answer in time").status
        except ApiError as error:
            if not error.has_cause("NamespaceTerminating"):
                raise
            return _unavailable("its namespace is being deleted").status

    async with aclosing(previewer):
        return await concurrently(preview, items)


def _route(request: PreviewRequest) -> _Route:
    spec = request.spec.item
    return request.item.key.namespace, spec.type, spec.target.name if spec.target else ""


def _batches(requests: Sequence[PreviewRequest]) -> Iterator[list[int]]:
    """Yields the positions of the requests that share a DeployItemPreview.

    A deployer answers the jobs of one in turn, so they are spread over as many as may be open at once.
    """
    by_route: defaultdict[_Route, list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        if request.spec.reports_objects or request.obstacle:
            yield [index]
        else:
            by_route[_route(request)].append(index)
    for indexes in by_route.values():
        most = min(math.ceil(len(indexes) / _OPEN_AT_ONCE), 1 + MAX_OTHERS)
        batch, room = list[int](), _BATCH_BYTES
        for index in indexes:
            size = len(orjson.dumps([requests[index].spec.to_json(), requests[index].inputs.to_json()]))
            if batch and (len(batch) == most or size > room):
                yield batch
                batch, room = [], _BATCH_BYTES
            batch.append(index)
            room -= size
        yield batch


async def _responses(store: SecretStore, status: DeployItemPreviewStatus) -> dict[int, PreviewResponse]:
    exports = await _content(store, status.export_ref)
    objects = (await _content(store, status.objects_ref)).get(INPUTS_KEY)
    responses = {
        0: PreviewResponse(
            status,
            orjson.loads(exports[CONFIG_KEY]) if exports else None,
            ReportedObjects.model_validate(unpacked(objects) if objects else {}),
            orjson.loads(exports.get(SENSITIVE_KEY, b"[]")),
        )
    }
    for reference in status.others_refs:
        for position, content in (await _content(store, reference)).items():
            answer = PreviewAnswer.model_validate(unpacked(content))
            responses[1 + int(position)] = PreviewResponse(
                answer.status, answer.exports, sensitive_exports=list(answer.sensitive_exports)
            )
    return responses


async def _content(store: SecretStore, reference: LocalReference | None) -> dict[str, bytes]:
    return (await store.read(reference.name) or {}) if reference else {}


def _unavailable(why: str) -> PreviewResponse:
    return PreviewResponse(DeployItemPreviewStatus(phase="Unavailable", message=why))
