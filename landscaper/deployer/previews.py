"""Serves the DeployItemPreviews of a deployer's type.

`landscaper plan` creates a DeployItemPreview to learn what a job would change. The deployer previews the job
with a dry-run client, and writes the result into the preview's status. A preview may ask about other jobs
too. Their results share Secrets, so that a large plan costs few writes.
"""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret
from landscaper.api.kinds.deployitem import DeployerInfo, DeployItem, DeployItemStatus
from landscaper.api.kinds.preview import (
    INPUTS_KEY,
    DeployItemPreview,
    DeployItemPreviewStatus,
    PreviewAnswer,
    PreviewedJob,
    PreviewInputs,
    ReportedObjects,
)
from landscaper.api.meta.base import Json, Key, LocalReference
from landscaper.apply.operations.preview import Refused
from landscaper.base.errors import BadInput, TryAgain
from landscaper.base.tasks import stop, until_first
from landscaper.deployer.loading import config_model, error_message
from landscaper.deployer.public_values import public_values_of
from landscaper.deployer.redaction import MAX_CHANGES, Redactor
from landscaper.deployer.scope import Scope
from landscaper.engine.core.landscape import CACHED
from landscaper.formats.compression import packed, unpacked
from landscaper.formats.diff import holds_unknown
from landscaper.formats.durations import parse_duration
from landscaper.jobs.job import Services
from landscaper.jobs.job_inputs import read_job_inputs, read_sealed_config
from landscaper.jobs.preview import Preview, PreviewChannel, PreviewJob
from landscaper.jobs.status import DEFAULT_TIMEOUT
from landscaper.jobs.storage import store_exports
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Forbidden, Invalid
from landscaper.kube.secrets import SecretStore, owned_by
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import TypedInformer
from landscaper.runtime.watch import selections_for, wait_until
from landscaper.sdk.deployer import Deployer

_PARALLEL_PREVIEWS = 8
# A request for approval shows these lists, so they must be whole.
_LIST_LIMIT = 30_000


@dataclass(frozen=True)
class _Question:
    """One job that a preview asks about, with all that its deployer needs to answer."""

    preview: DeployItemPreview
    asked: PreviewedJob
    item: DeployItem
    before: DeployItem | None
    inputs: PreviewInputs
    services: Services


class _Result(NamedTuple):
    status: DeployItemPreviewStatus
    exports: Json | None = None
    sensitive: Sequence[str] = ()


class Previews:
    def __init__(
        self, deployer: Deployer[Any], services: Services, scope: Scope, identity: DeployerInfo
    ) -> None:
        self._deployer = deployer
        self._services = services
        self._scope = scope
        self._identity = identity
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._semaphore = asyncio.Semaphore(_PARALLEL_PREVIEWS)

    async def run(self) -> None:
        client = self._services.client
        of_our_type = {"fieldSelector": f"spec.item.type={self._deployer.type}"}
        informers = [
            TypedInformer(client, DeployItemPreview, self._observe, namespace, selectors=of_our_type)
            for namespace in self._scope.namespaces or ("",)
        ]
        try:
            await until_first(*(informer.run() for informer in informers))
        finally:
            await stop(self._tasks.values())

    def _observe(self, key: Key, preview: DeployItemPreview | None) -> None:
        if not preview:
            if task := self._tasks.get(key):
                task.cancel()
        elif key not in self._tasks and not preview.status.is_final:
            self._tasks[key] = asyncio.create_task(self._respond(preview))
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))

    async def _respond(self, preview: DeployItemPreview) -> None:
        """Tries until the preview is answered or deleted, since a deletion may be waiting for it."""
        for failures in count(1):
            with suppress(ApiError):
                with suppress(Invalid, BadInput):
                    await self._answer(preview)
                return
            await asyncio.sleep(backoff(failures, longest=10))

    async def _answer(self, preview: DeployItemPreview) -> None:
        inputs = await self._inputs(preview)
        if not (question := await self._question(preview, preview.spec, inputs)):
            return
        await self._write(preview, DeployItemPreviewStatus(phase="Progressing"))
        async with self._semaphore:
            status = (await self._compute(question)).status
        await self._write(preview, status.replace(others_refs=await self._answer_others(preview, inputs)))

    async def _question(
        self, preview: DeployItemPreview, asked: PreviewedJob, inputs: PreviewInputs
    ) -> _Question | None:
        """Returns None if the item is another instance's to serve."""
        client = self._services.client.dry_run(inputs.objects)
        services = replace(
            self._services, client=client, fetcher=replace(self._services.fetcher, client=client)
        )
        live = await client.get(DeployItem.kind, Key(preview.key.namespace, asked.item_name))
        before = DeployItem.model_validate(live) if live else None
        item = _item_of(preview, asked, before)
        is_our_type = item.spec.type == self._deployer.type
        if not is_our_type or not await self._scope.covers(client, item, self._identity.identity):
            return None
        return _Question(preview, asked, item, before, inputs, services)

    async def _answer_others(
        self, preview: DeployItemPreview, inputs: PreviewInputs
    ) -> tuple[LocalReference, ...]:
        """Answers one after the other, so that a long list delays other previews no more than a short one.

        A job that meets trouble here is left out. It is then asked for in a preview of its own.
        """
        secrets: list[dict[str, bytes]] = []
        room = 0
        for position, asked in enumerate(preview.spec.others):
            key, answer = str(position), None
            with suppress(ApiError, BadInput):
                if question := await self._question(preview, asked, inputs.others.get(key, PreviewInputs())):
                    async with self._semaphore:
                        answer = _packed_answer(await self._compute(question))
            if answer:
                if len(answer) > room:
                    secrets.append({})
                    room = SECRET_SIZE_LIMIT
                secrets[-1][key] = answer
                room -= len(answer)
        references = []
        with suppress(Forbidden):  # As by a quota.
            for number, content in enumerate(secrets):
                references.append(await self._store(preview, f"others-{number}", content))
        return tuple(references)

    async def _compute(self, question: _Question) -> _Result:
        preview, item, before = question.preview, question.item, question.before
        inputs, services = question.inputs, question.services
        deletes, is_main = question.asked.action == "Delete", question.asked is preview.spec
        channel = PreviewChannel(item, deletes)
        channel.deleted_roots = preview.spec.deleted_roots
        channel.reports_objects = is_main and preview.spec.reports_objects
        channel.secrets = list(inputs.short_secrets)
        items = (_as_deployed(before), item) if before else (item,)
        seconds = parse_duration(item.spec.timeout or DEFAULT_TIMEOUT).total_seconds()
        try:
            versions = [await _unsealed(services.client, version, channel) for version in items]
            async with asyncio.timeout(seconds or None), AsyncExitStack() as resources:
                job_inputs = await read_job_inputs(services.client, item, config_model(self._deployer))
                job: PreviewJob[Any] = PreviewJob(channel, services, resources, job_inputs)
                if not deletes:
                    job_inputs.require_deployable()
                found = await (self._deployer.preview_delete if deletes else self._deployer.preview)(job)
            if not found:
                raise TryAgain("its deployer has no previews")
            sensitive = await asyncio.to_thread(channel.sensitive_among, found.exports)
            exports = None if deletes else found.exports
            stored = None
            if is_main:
                client = self._services.client  # The job's own client makes only dry runs.
                stored = await store_exports(client, preview, exports, sensitive, even_if_empty=True)
            objects = await self._store_objects(preview, found) if channel.reports_objects else None
            public = await public_values_of(self._deployer, job, versions, found, inputs, seconds)
        except Exception as error:
            fails = isinstance(error, BadInput | Invalid) or (isinstance(error, ApiError) and error.refused)
            status = DeployItemPreviewStatus(
                phase="Failed" if fails else "Unavailable",
                refused=isinstance(error, Refused),
                message=Redactor(channel.secrets).text(error_message(error), 3000),
            )
            return _Result(status)
        redactor = Redactor(channel.secrets, public, may_have_rotated=channel.has_fetched_secrets)
        status = DeployItemPreviewStatus(
            phase="Succeeded",
            changes=await asyncio.to_thread(redactor.changes, found.changes[:MAX_CHANGES]),
            more_changes=len(found.changes[MAX_CHANGES:]),
            approvals=tuple(redactor.text(summary, _LIST_LIMIT) for summary in channel.approvals[:10]),
            destroys=(redactor.text(found.destroys, _LIST_LIMIT),) if found.destroys else (),
            export_ref=LocalReference(name=stored.name) if stored else None,
            objects_ref=objects,
            unknown_exports=tuple(
                name for name, value in (found.exports or {}).items() if holds_unknown(value)
            ),
        )
        return _Result(status, exports, sensitive)

    async def _store_objects(self, preview: DeployItemPreview, found: Preview) -> LocalReference:
        applied, deleted = list[Json](), list[Json]()
        known = {(model.kind.group, model.kind.name) for model in CACHED}
        for change in found.changes:
            obj = change.obj or {}
            if (obj.get("group", obj.get("apiVersion", "").rpartition("/")[0]), obj.get("kind")) not in known:
                continue
            if change.action == "delete":
                deleted.append(obj)
            else:
                applied.append(obj | {"status": {}, "metadata": obj["metadata"] | {"managedFields": []}})
        content = packed(ReportedObjects(applied=tuple(applied), deleted=tuple(deleted)).to_json())
        if len(content) > SECRET_SIZE_LIMIT:
            raise TryAgain("the objects that it would change take more than 1 MiB compressed")
        return await self._store(preview, "objects", {INPUTS_KEY: content})

    async def _store(
        self, preview: DeployItemPreview, part: str, content: dict[str, bytes]
    ) -> LocalReference:
        name = names.part_name(preview.name, part)
        owner = owned_by(preview.kind, preview.name, preview.metadata.uid)
        store = SecretStore(self._services.client, preview.key.namespace)
        await store.put(name, content, ownerReferences=[owner])
        return LocalReference(name=name)

    async def _inputs(self, preview: DeployItemPreview) -> PreviewInputs:
        """Waits for the Secret with the inputs and reads it. It is created after the preview that owns it."""
        if not preview.spec.inputs_ref:
            return PreviewInputs()
        client, key = self._services.client, Key(preview.key.namespace, preview.spec.inputs_ref.name)
        selections = selections_for([(Secret.kind, key)])
        await wait_until(client, selections, lambda seen: None if seen else "missing", lambda _: None)
        content = await SecretStore(client, key.namespace).read(key.name) or {}
        with suppress(KeyError, ValueError):
            return PreviewInputs.model_validate(unpacked(content[INPUTS_KEY]))
        problem = f'the Secret "{key.name}" does not hold the inputs'
        await self._write(preview, DeployItemPreviewStatus(phase="Unavailable", message=problem))
        raise BadInput(problem)

    async def _write(self, preview: DeployItemPreview, status: DeployItemPreviewStatus) -> None:
        patch = {
            "metadata": {"uid": preview.metadata.uid},
            "status": status.replace(deployer=self._identity).to_json(),
        }
        await self._services.client.patch(preview.kind, preview.key, patch, "status")


async def _unsealed(client: Client, item: DeployItem, channel: PreviewChannel) -> DeployItem:
    """Returns the item with its configuration in its spec, and has the channel mask the secrets in that."""
    if reference := item.spec.config_ref:
        with suppress(BadInput):
            config, secrets = await read_sealed_config(client, Key(item.key.namespace, reference.name))
            channel.secrets = [*channel.secrets, *secrets]
            return item.replace(spec=item.spec.replace(config=config))
    return item


def _as_deployed(item: DeployItem) -> DeployItem:
    """Pins the item's version ranges to the charts that its last job has chosen."""
    return item.replace(spec=item.spec.replace(charts=item.spec.charts or item.status.charts))


def _packed_answer(result: _Result) -> bytes | None:
    """Returns None for a result that a Secret cannot hold."""
    with suppress(TypeError, ValueError):
        exports = orjson.dumps(result.exports, option=orjson.OPT_SORT_KEYS)
        answer = PreviewAnswer(
            status=result.status, exports=orjson.loads(exports), sensitive_exports=tuple(result.sensitive)
        )
        content = packed(answer.to_json())
        if max(len(exports), len(content)) <= SECRET_SIZE_LIMIT:
            return content
    return None


def _item_of(preview: DeployItemPreview, asked: PreviewedJob, before: DeployItem | None) -> DeployItem:
    status = before.status if before else DeployItemStatus()
    metadata = preview.metadata.replace(name=asked.item_name)
    return DeployItem(metadata=metadata, spec=asked.item, status=status.replace(job_mode="Drop"))
