"""Asks deployers what jobs would change, through DeployItemPreviews that are deleted afterwards."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.kinds.deployitem import CONFIG_KEY, SENSITIVE_KEY, DeployItem
from landscaper.api.kinds.preview import (
    INPUTS_KEY,
    DeployItemPreview,
    DeployItemPreviewSpec,
    DeployItemPreviewStatus,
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
from landscaper.runtime.watch import Selection, Watch

_DELETION_PICKUP_SECONDS = 20
_DELETION_SECONDS = 300


class Previewer:
    def __init__(self, client: Client, pickup_seconds: float, ttl_seconds: float) -> None:
        self._client = client
        self._pickup_seconds = pickup_seconds
        self._ttl = f"{round(ttl_seconds)}s"
        self._unserved: set[tuple[str, str, str]] = set()
        self._watches: dict[str, Watch] = {}
        self._open_previews: Counter[str] = Counter()

    async def preview(self, request: PreviewRequest) -> PreviewResponse:
        spec, namespace = request.spec.replace(ttl=self._ttl), request.item.key.namespace
        deployer_scope = namespace, spec.item.type, spec.item.target.name if spec.item.target else ""
        no_deployer = _unavailable(f"no deployer of {spec.item.type} answers previews")
        if deployer_scope in self._unserved:
            return no_deployer
        key = Key(namespace, names.part_name(spec.item_name, f"preview-{secrets.token_hex(8)}"))
        if inputs := request.inputs.to_json():
            spec = spec.replace(inputs_ref=LocalReference(name=key.name))
            if len(packed(inputs)) > SECRET_SIZE_LIMIT:
                return _unavailable("its inputs take more than 1 MiB compressed")
        kind, store = DeployItemPreview.kind, SecretStore(self._client, namespace)
        made = [key.name] if inputs else []
        try:
            stored = await self._client.create(kind, DeployItemPreview.manifest(key, spec=spec.to_json()))
            if inputs:
                owner = owned_by(kind, key.name, stored["metadata"]["uid"])
                await store.add(key.name, {INPUTS_KEY: packed(inputs)}, ownerReferences=[owner])
            if not (status := await self._status(stored)):
                self._unserved.add(deployer_scope)
                return no_deployer
            made += [ref.name for ref in (status.export_ref, status.objects_ref) if ref]
            exports = await _content(store, status.export_ref)
            objects = (await _content(store, status.objects_ref)).get(INPUTS_KEY)
            return PreviewResponse(
                status,
                orjson.loads(exports[CONFIG_KEY]) if exports else None,
                ReportedObjects.model_validate(unpacked(objects) if objects else {}),
                orjson.loads(exports.get(SENSITIVE_KEY, b"[]")),
            )
        except NotFound as error:
            return _unavailable(str(error))
        finally:
            # If this cleanup fails, the controller deletes the preview and its Secrets when its time to live
            # has passed.
            with suppress(ApiError):
                for name in made:
                    await store.delete(name)
                await self._client.delete(kind, key)

    async def _status(self, created: Json) -> DeployItemPreviewStatus | None:
        """Waits for the preview's final status. It returns None if no deployer picks it up in time."""
        key, checked = key_of(created), None
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(self._pickup_seconds or None) as pickup,
                self._shared_watch(key.namespace) as watch,
            ):
                for informer in watch.informers:
                    informer.wrote(created)
                async for _ in watch:
                    if not (latest := watch.objects.get((DeployItemPreview.kind, key))):
                        raise NotFound("the preview was deleted before it was answered")
                    if latest is checked:
                        continue  # Another preview has changed.
                    checked, preview = latest, DeployItemPreview.model_validate(latest)
                    if preview.status.phase:
                        pickup.reschedule(None)
                    if preview.answered:
                        return preview.status
        return None

    @asynccontextmanager
    async def _shared_watch(self, namespace: str) -> AsyncIterator[Watch]:
        """The open previews of a namespace share one watch, as each watch costs a connection."""
        if namespace not in self._watches:
            self._watches[namespace] = Watch(self._client)
            self._watches[namespace].start(Selection(DeployItemPreview.kind, namespace))
        self._open_previews[namespace] += 1
        try:
            yield self._watches[namespace]
        finally:
            self._open_previews[namespace] -= 1
            if not self._open_previews[namespace]:
                await self._watches.pop(namespace).close()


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

    return await concurrently(preview, items)


async def _content(store: SecretStore, reference: LocalReference | None) -> dict[str, bytes]:
    return (await store.read(reference.name) or {}) if reference else {}


def _unavailable(why: str) -> PreviewResponse:
    return PreviewResponse(DeployItemPreviewStatus(phase="Unavailable", message=why))
