"""Answers AdmissionReviews from a cache. When in doubt it allows, since the controller checks too."""

import asyncio
from collections.abc import Hashable
from functools import partial

import structlog
from cachetools import TTLCache
from prometheus_client import Counter
from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.builtin import Namespace
from landscaper.api.kinds.data import DataObject, ExportGrant, Target
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.base.errors import shortened
from landscaper.base.limits import is_too_deep, too_deep
from landscaper.base.tasks import concurrently, stop, until_first
from landscaper.driver.responder import Responder
from landscaper.engine.core.landscape import Landscape
from landscaper.engine.core.slots import exported_slots, imported_slots
from landscaper.engine.validation.admission import ReviewResult, review
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.kube.fairness import TENANT
from landscaper.runtime.informer import TypedInformer
from landscaper.runtime.workers import Workers
from landscaper.webhook.config_reviews import ConfigReviews

log = structlog.get_logger()

_REVIEWS = Counter("landscaper_admissions", "Writes that the webhook has judged", ["result"])

_WATCHED: tuple[type[Resource], ...] = (Installation, DataObject, Target)
_REVIEWED: tuple[type[Resource], ...] = (*_WATCHED, Fleet)
_MODELS: dict[str, type[Resource]] = {model.kind.name: model for model in _REVIEWED}
_DEADLINE_SECONDS = 8
_WARNINGS_SHOWN = 10


class Admission:
    def __init__(self, client: Client, namespaces: tuple[str, ...]) -> None:
        self._client = client
        self._landscape = Landscape()
        self._workers = Workers()
        self._responder = Responder(client, self._workers)
        self._configs = ConfigReviews(client, namespaces, self._landscape)
        self._informers = {
            (model, namespace): TypedInformer(
                client,
                model,
                partial(self._landscape.observe, model),
                namespace,
                metadata_only=model in (DataObject, Namespace),
            )
            # Grants reach across namespaces, so a webhook that serves only some leaves them to the
            # controller.
            for model in (*_WATCHED, *(() if namespaces else (ExportGrant, Namespace)))
            for namespace in namespaces or ("",)
        }
        # Those that were let in a moment ago may not have reached the cache. Each with what it touches.
        self._unseen: TTLCache[Key, set[Hashable]] = TTLCache(maxsize=256, ttl=2)

    async def run(self) -> None:
        try:
            await until_first(self._configs.run(), *(informer.run() for informer in self._informers.values()))
        finally:
            await self._workers.close()

    async def synced(self) -> None:
        await asyncio.gather(*(informer.synced.wait() for informer in self._informers.values()))

    async def respond(self, request: Json) -> Json:
        TENANT.set(request.get("namespace", ""))
        try:
            model = _MODELS[request["kind"]["kind"]]
            old, new = (
                model.model_validate(obj) if (obj := request.get(side)) else None
                for side in ("oldObject", "object")
            )
            async with asyncio.timeout(_DEADLINE_SECONDS):
                verdict = _judge_nesting(request) or await self._judge(old, new, bool(request.get("dryRun")))
        except (ApiError, KeyError, TimeoutError, ValidationError) as error:
            log.warning("a write was not checked", cause=type(error).__name__)
            verdict = ReviewResult(warnings=["Landscaper could not check this now; its controller will"])
        _REVIEWS.labels("refused" if verdict.refusals else "allowed").inc()
        response = {
            "allowed": not verdict.refusals,
            "warnings": [
                shortened(" ".join(text.split()), 250) for text in verdict.warnings[:_WARNINGS_SHOWN]
            ],
        }
        message = shortened("\n".join(verdict.refusals), 4000)
        status = {
            "code": 422,
            "reason": names.REFUSED,
            "message": message,
            # The API server puts a prefix before `message`, and passes the causes on unchanged.
            "details": {"causes": [{"reason": names.REFUSED, "message": message}]},
        }
        return response | ({"status": status} if verdict.refusals else {})

    async def _judge(self, old: Resource | None, new: Resource | None, dry_run: bool) -> ReviewResult:
        subject = new or old
        if not subject:
            return ReviewResult()
        touched = _touched_by(old) | _touched_by(new)
        recent = {
            key: theirs for key, theirs in self._unseen.items() if key.namespace == subject.key.namespace
        }
        reviewing_configs = asyncio.create_task(self._configs.review(old, new))
        try:
            await concurrently(self._refresh, [key for key, theirs in recent.items() if theirs & touched])
            verdict = await self._review(old, new)
            if verdict.refusals and recent:
                await concurrently(self._refresh, recent)
                verdict = await self._review(old, new)
            configs = await reviewing_configs
        finally:
            await stop([reviewing_configs])
        verdict.refusals += [text for text in configs.refusals if text not in verdict.refusals]
        verdict.warnings += [text for text in configs.warnings if text not in verdict.warnings]
        if isinstance(subject, Installation) and not verdict.refusals and not dry_run:
            self._unseen[subject.key] = touched
        return verdict

    async def _review(self, old: Resource | None, new: Resource | None) -> ReviewResult:
        return await self._responder.resolve(lambda responses: review(self._landscape, responses, old, new))

    async def _refresh(self, key: Key) -> None:
        informer = self._informers.get((Installation, key.namespace)) or self._informers[Installation, ""]
        await informer.refresh(key)


def _judge_nesting(request: Json) -> ReviewResult | None:
    """Decides a write whose old or new object is nested too deeply to be reviewed."""
    before, after = (
        [field for field in ("spec", "data") if is_too_deep((request.get(side) or {}).get(field))]
        for side in ("oldObject", "object")
    )
    if before:
        return ReviewResult()
    return ReviewResult([str(too_deep(f"its {after[0]}"))]) if after else None


def _touched_by(resource: Resource | None) -> set[Hashable]:
    if not isinstance(resource, Installation):
        return {(type(resource), resource.key)} if resource else set()
    imported = (slot for slot in imported_slots(resource) if slot.model is DataObject)
    return {resource.name, *resource.spec.depends_on, *exported_slots(resource), *imported}
