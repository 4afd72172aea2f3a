"""Runs the engine's decisions on objects in memory, for what must work without a cluster."""

import itertools
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import orjson

from landscaper.api.base import Json, Key, Resource, utc_now
from landscaper.api.builtin import content_of
from landscaper.api.installation import Installation
from landscaper.engine.landscape import OBSERVED, Landscape, Subject, View
from landscaper.engine.needs import (
    Compute,
    Content,
    IsDoomed,
    Need,
    Outside,
    ReadContent,
    Request,
)
from landscaper.engine.steps import Settings
from landscaper.engine.supervision import step_for
from landscaper.engine.writes import Change, Create, Decision, SetStatus, Write
from landscaper.formats.errors import BadInput

OFFLINE = "it needs something that is not read offline"
MODELS = {model.kind.name: model for model in OBSERVED}


class DryRun:
    def __init__(self, compute: Callable[[Compute], Any] = lambda job: job.function(job.argument)) -> None:
        self.landscape = Landscape()
        self.objects: dict[Subject, Json] = {}
        self.woken: dict[Subject, None] = {}
        self.now: datetime = utc_now()
        self.settings = Settings()
        self.answer_outside: Callable[[Outside], Any] = lambda _: BadInput(OFFLINE)
        self._compute = compute
        self._answers: dict[Request, Any] = {}
        self._versions = itertools.count(1)

    def all(self, model: type[Any]) -> list[Any]:
        return list(self.landscape.stores[model].objects.values())

    def put(self, obj: Json) -> None:
        """Creates the object, or replaces all but its status and metadata."""
        subject = MODELS[obj["kind"]], Key(obj["metadata"]["namespace"], obj["metadata"]["name"])
        old = self.objects.get(subject, {})
        kept = {"status": old["status"]} if "status" in old else {}
        self._store(subject, obj | kept | {"metadata": old.get("metadata", {}) | obj["metadata"]})

    def decide(self, subject: Subject) -> Decision:
        self.woken.pop(subject, None)
        while True:
            view = View(self.landscape, self._answers)
            try:
                decision = step_for(view, subject, self.settings, self.now)
            except Need as need:
                self._answers[need.request] = self._answer(need.request)
            else:
                self.landscape.subscribe(subject, view.topics)
                return decision

    def write(self, write: Write) -> None:
        target = write if isinstance(write, Create) else write.subject
        subject: Subject = (target.model if isinstance(target, Create) else type(target)), target.key
        if isinstance(write, Create):
            self._store(subject, write.body)
        elif (obj := self.objects.get(subject)) is None:
            return
        elif isinstance(write, SetStatus):
            self._store(subject, obj | {"status": write.status.to_json()})
        elif isinstance(write, Change):
            metadata = obj["metadata"] | {
                "labels": _merged(obj["metadata"].get("labels", {}), write.labels),
                "annotations": _merged(obj["metadata"].get("annotations", {}), write.annotations),
            }
            if write.finalizers is not None:
                metadata["finalizers"] = write.finalizers
            self._store(subject, _merged(obj, write.fields) | {"metadata": metadata})
        else:
            self._store(
                subject, obj | {"metadata": obj["metadata"] | {"deletionTimestamp": self.now.isoformat()}}
            )

    def _store(self, subject: Subject, obj: Json) -> None:
        model, key = subject
        old, obj = self.objects.get(subject, {}), orjson.loads(orjson.dumps(obj))
        if obj == old:
            return
        metadata, version = obj["metadata"], str(next(self._versions))
        before = old.get("metadata", {})
        changed = any(old.get(field) != obj.get(field) for field in ("spec", "data"))
        changed |= ("deletionTimestamp" in metadata) != ("deletionTimestamp" in before)
        metadata.update(
            uid=before.get("uid", version),
            resourceVersion=version,
            generation=before.get("generation", 0) + changed,
        )
        new: Resource | None = None
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            del self.objects[subject]
        else:
            self.objects[subject], new = obj, model.model_validate(obj)
        woken = self.landscape.observe(model, key, new)
        self.woken.update(dict.fromkeys(sorted(woken, key=lambda each: (each[0].kind.name, each[1]))))

    def _answer(self, request: Request) -> Any:
        match request:
            case ReadContent(kind, key):
                obj = self.objects.get((MODELS[kind.name], key))
                return Content(content_of(obj)) if obj else None
            case IsDoomed(root):
                metadata = self.objects.get((Installation, root), {}).get("metadata")
                return not metadata or "deletionTimestamp" in metadata
            case Compute():
                try:
                    return self._compute(request)
                except BadInput as error:
                    return error
            case _:
                return self.answer_outside(request)


def _merged(old: Mapping[str, Any], changes: Mapping[str, Any]) -> Json:
    return {key: value for key, value in {**old, **changes}.items() if value is not None}
