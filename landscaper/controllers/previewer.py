"""Asks deployers what jobs would change, through DeployItemPreviews that are deleted afterwards."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import aclosing, suppress

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret, content_of, encoded_data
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
from landscaper.controllers.preview_watch import PreviewWatch
from landscaper.engine.simulation.planner import PreviewRequest, PreviewResponse
from landscaper.formats.compression import packed, unpacked
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, NotFound
from landscaper.runtime.tasks import each

_DELETION_PICKUP_SECONDS = 20
_DELETION_SECONDS = 300


class Previewer:
    def __init__(self, client: Client, pickup_seconds: float, ttl_seconds: float) -> None:
        self._client = client
        self._pickup_seconds = pickup_seconds
        self._ttl = f"{round(ttl_seconds)}s"
        self._unserved: set[tuple[str, str, str]] = set()
        self._watches: dict[str, PreviewWatch] = {}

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
        kind, made = DeployItemPreview.kind, [key]
        identity = {"apiVersion": kind.api_version, "kind": kind.name}
        try:
            stored = await self._client.create(
                kind, identity | {"metadata": key._asdict(), "spec": spec.to_json()}
            )
            if inputs:
                owner = identity | {"name": key.name, "uid": stored["metadata"]["uid"]}
                metadata = key._asdict() | {"ownerReferences": [owner]}
                data = encoded_data({INPUTS_KEY: packed(inputs)})
                await self._client.create(
                    Secret.kind, {"metadata": metadata, "data": data, "immutable": True}
                )
            if not (status := await self._status(stored)):
                self._unserved.add(deployer_scope)
                return no_deployer
            made += [Key(namespace, each.name) for each in (status.export_ref, status.objects_ref) if each]
            exports = await self._content(namespace, status.export_ref)
            objects = (await self._content(namespace, status.objects_ref)).get(INPUTS_KEY)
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
                for secret_key in made[0 if inputs else 1 :]:
                    await self._client.delete(Secret.kind, secret_key)
                await self._client.delete(kind, key)

    async def _content(self, namespace: str, reference: LocalReference | None) -> dict[str, bytes]:
        secret = await self._client.get(Secret.kind, Key(namespace, reference.name)) if reference else None
        return content_of(secret) if secret else {}

    async def _status(self, created: Json) -> DeployItemPreviewStatus | None:
        """Waits for the preview's final status. It returns None if no deployer picks it up in time."""
        namespace = created["metadata"]["namespace"]
        watch = self._watches.setdefault(namespace, PreviewWatch(self._client, namespace))
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(self._pickup_seconds or None) as pickup,
                aclosing(watch.states(created)) as states,
            ):
                async for preview in states:
                    if preview.status.phase:
                        pickup.reschedule(None)
                    if preview.answered:
                        return preview.status
                raise NotFound("the preview was deleted before it was answered")
        return None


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

    return await each(preview, items)


def _unavailable(why: str) -> PreviewResponse:
    return PreviewResponse(DeployItemPreviewStatus(phase="Unavailable", message=why))
