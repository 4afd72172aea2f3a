"""A live copy of a landscape, and what the engine says about it.

A status can be out of date: a DataObject may have changed a moment ago. So the verdict comes from the engine.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

from landscaper.api import names
from landscaper.api.base import Json, Key, Resource, utc_now
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.deployitem import DeployItem
from landscaper.api.installation import Installation
from landscaper.api.source import Source
from landscaper.api.status import Phase
from landscaper.cli.session import NOT_INSTALLED
from landscaper.controllers.answering import Answers
from landscaper.engine.landscape import OBSERVED, Landscape, View
from landscaper.engine.needs import Need, Outside, ReadSource, Request
from landscaper.engine.outcomes import Waiting
from landscaper.engine.pinning import is_observed
from landscaper.engine.settling import is_up_to_date, require_settled_upstream
from landscaper.engine.steps import Settings, next_step
from landscaper.engine.writes import SetStatus
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop
from landscaper.runtime.workers import Workers

T = TypeVar("T")


class Mirror:
    def __init__(self, answers: Answers) -> None:
        self.landscape = Landscape()
        self.changed = asyncio.Event()
        self.complete = True
        """False if the user may not read all that the engine does. Then statuses must be believed."""
        self._answers = answers

    @property
    def installations(self) -> dict[Key, Installation]:
        return self.landscape.stores[Installation].objects

    @property
    def items(self) -> dict[Key, DeployItem]:
        return self.landscape.stores[DeployItem].objects

    def observe(self, model: type[Resource], key: Key, obj: Json | None) -> None:
        self.landscape.observe(model, key, model.model_validate(obj) if obj else None)
        self.changed.set()

    async def have_succeeded(self, keys: list[Key]) -> bool:
        def believed() -> bool:
            return all(_reports_success(self.installations.get(key)) for key in keys)

        def proven(view: View) -> bool:
            try:
                for key in keys if believed() else ():
                    require_settled_upstream(view, self.installations[key])
            except (Waiting, BadInput):
                return False
            return believed() and all(is_up_to_date(view, self.installations[key]) for key in keys)

        try:
            return believed() and (not self.complete or await self._ask(proven))
        except Need:
            return False  # The controller has yet to read a new revision of a Source.

    async def is_at_rest(self) -> bool:
        """Nothing will change until somebody acts."""
        if any(item.status.job_open and not item.status.pending_approval for item in self.items.values()):
            return False
        for key in list(self.installations):
            try:
                if self.complete and await self._ask(partial(self._has_work, key)):
                    return False
            except Need as need:
                if not self._has_been_tried(need.request):
                    return False
        if any(not is_observed(source) for source in self.landscape.stores[Source].objects.values()):
            return False
        return all(
            each.status.observed_generation == each.metadata.generation
            for each in self.installations.values()
            if not each.parent
        )

    def _has_been_tried(self, request: Request) -> bool:
        """Only the controller reaches outside, so its word must do."""
        assert isinstance(request, Outside)
        if not (reader := self.installations.get(request.reader)):
            return True
        origin = request.pin.revision if isinstance(request, ReadSource) else getattr(request, "origin", "")
        return origin in reader.status.blocked_revision if origin else reader.status.phase == Phase.FAILED

    def _has_work(self, key: Key, view: View) -> bool:
        installation = self.installations.get(key)
        if not installation or installation.status.reason == "Refused":
            return False
        # Only the wording differs if the controller is of another version.
        gist = installation.status.phase, installation.status.reason, installation.status.observed_generation
        return any(
            not isinstance(write, SetStatus)
            or write.subject is not installation
            or gist != (write.status.phase, write.status.reason, write.status.observed_generation)
            for write in next_step(view, key, Settings(), utc_now()).writes
        )

    async def _ask(self, question: Callable[[View], T]) -> T:
        answers = self._answers.for_one_step()
        while True:
            try:
                return question(View(self.landscape, answers))
            except Need as need:
                request = need.request
            answers[request] = await self._answers.answer(request)


def _reports_success(installation: Installation | None) -> bool:
    if not installation or installation.deleting or names.OPERATION in installation.metadata.annotations:
        return False
    status = installation.status
    return status.phase == Phase.SUCCEEDED and status.observed_generation == installation.metadata.generation


@asynccontextmanager
async def mirrored(client: Client, namespace: str, statuses_only: bool = False) -> AsyncIterator[Mirror]:
    workers = Workers()
    mirror, informers = Mirror(Answers(client, workers)), []
    for model in (Installation, DeployItem) if statuses_only else OBSERVED:
        try:
            await client.list_all(model.kind, namespace, {"fieldSelector": "metadata.name=-"})
        except NotFound:
            raise BadInput(NOT_INSTALLED) from None
        except ApiError as error:
            if error.status != 403 or model is Installation:
                raise
            mirror.complete = False
            continue
        only_metadata = model in (Secret, ConfigMap)
        informers.append(
            Informer(client, model.kind, partial(mirror.observe, model), namespace, {}, only_metadata)
        )
    tasks = [asyncio.create_task(informer.run()) for informer in informers]
    try:
        await asyncio.gather(*(informer.synced.wait() for informer in informers))
        yield mirror
    finally:
        await stop(tasks)
        await workers.close()
