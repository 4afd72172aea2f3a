"""Waits for objects, and meanwhile diagnoses the workloads among them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from landscaper.api.builtin import CLAIM
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.wait.diagnosis import (
    MOST_DIAGNOSED,
    Diagnosis,
    OnPods,
    can_diagnose,
    has_pods,
    joined,
    runs_once,
    watch_pods,
)
from landscaper.apply.wait.pod_output import Log, PodOutput
from landscaper.base.errors import BadInput, located
from landscaper.base.tasks import until_first
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.watch import Changes, Located, Progress, Watch, selections_for, wait_until

# Returns how the sentence "waiting for KIND NAME" goes on, or None if the wait is over. It raises BadInput if
# the object has failed.
WhyWaiting = Callable[[Kind, Json | None], Awaitable[str | None] | str | None]
# Is called after each check, with the objects that are not ready.
OnUnready = Callable[[Iterable[Located]], None]

_PAUSE_SECONDS = 2


async def wait_and_diagnose(
    client: Client,
    objects: Mapping[Located, Json],
    why_waiting: WhyWaiting,
    progress: Progress,
    log: Log,
    on_unready: OnUnready = lambda _: None,
    item: Key | None = None,
    on_pods: OnPods | None = None,
) -> None:
    """Waits until no object waits any more. Messages and failures name the cause down to the container.

    The output of Jobs, and of containers that fail, goes to `log`, which is that of `item`.
    """
    wait = _Wait(why_waiting, progress, on_unready, places=list(objects), latest=dict(objects))
    async with aclosing(PodOutput(client, log, item)) as output:
        diagnosis = Diagnosis(client, output, on_pods)
        try:
            if not await wait.check(objects):
                # A Job that is complete from the start has run for an earlier job.
                await diagnosis.collect_output([obj for obj in objects.values() if obj["kind"] == "Pod"])
                return
            wait.places = list(wait.causes)
            await until_first(
                wait_until(client, selections_for(wait.places), wait.check, progress),
                wait.keep_diagnosing(client, diagnosis, lists_all_pods=bool(on_pods)),
            )
        except BadInput as error:
            if not wait.checking:
                raise
            on_unready({wait.checking: "", **wait.causes})
            detail = await diagnosis.of_failed(wait.latest[wait.checking]) or wait.details.get(wait.checking)
            raise error.reworded(joined(str(error), detail)) from None
        await diagnosis.collect_output([objects[place] for place in wait.places])


@dataclass
class _Wait:
    why_waiting: WhyWaiting
    progress: Progress
    on_unready: OnUnready
    places: list[Located]
    latest: dict[Located, Json]
    causes: dict[Located, str] = field(default_factory=dict)
    details: dict[Located, str] = field(default_factory=dict)
    checking: Located | None = None
    """The object that is being checked. It stays set if that object has failed."""
    changes: Changes = field(default_factory=Changes)

    async def check(self, seen: Mapping[Located, Json]) -> str | None:
        causes = {}
        for place in self.places:
            kind, key = self.checking = place
            self.latest[place] = seen.get(place) or self.latest[place]
            with located(f"{kind.name} {key} has failed"):
                answer = self.why_waiting(kind, seen.get(place))
                if cause := await answer if isinstance(answer, Awaitable) else answer:
                    causes[place] = f"waiting for {kind.name} {key}{cause}"
        self.causes, self.checking = causes, None
        self.on_unready(causes)
        self.changes.notify()
        return self._message()

    def _message(self) -> str | None:
        place = next((place for place in self.details if place in self.causes), next(iter(self.causes), None))
        return joined(self.causes[place], self.details.get(place)) if place else None

    async def keep_diagnosing(self, client: Client, diagnosis: Diagnosis, lists_all_pods: bool) -> None:
        # Most waits are over before this, and then cost no request.
        await asyncio.sleep(_PAUSE_SECONDS)
        unlisted = [place for place in self.latest if lists_all_pods and has_pods(place[0])][:MOST_DIAGNOSED]
        async with Watch(client, self.changes) as watch:
            watch_pods(watch, {key.namespace for kind, key in self.causes if can_diagnose(kind)})
            async for _ in self.changes:
                # A claim may only wait for its pod, so it comes last.
                places = sorted(
                    (place for place in self.causes if can_diagnose(place[0])),
                    key=lambda place: place[0] == CLAIM,
                )
                details: dict[Located, str] = {}
                undiagnosed = dict.fromkeys(unlisted)
                # The pods of a workload that is ready are listed one last time.
                unlisted = [place for place in unlisted if place in self.causes]
                for place in places[:MOST_DIAGNOSED]:
                    if not details or runs_once(self.latest[place]):
                        undiagnosed.pop(place, None)
                        if detail := await diagnosis.of(self.latest[place]):
                            details[place] = detail
                self.details = details
                with suppress(ApiError):
                    for place in undiagnosed:
                        await diagnosis.pods_of(self.latest[place])
                if message := self._message():
                    self.progress(message)
                await asyncio.sleep(_PAUSE_SECONDS)
