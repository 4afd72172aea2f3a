"""Lets cached objects share their equal fields, which saves much of a large cache's memory.

Objects are never modified once they are cached, so a shared value is as good as a copy. Users' free-form
values are left alone.
"""

from collections.abc import Hashable
from functools import cache
from typing import Any

from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Model, ObjectMeta, Resource
from landscaper.api.meta.status import Phase

# The table of values starts anew when it is full. What is shared by then stays shared.
_TABLE_BYTES = 2**20
_ENTRY_BYTES = 200


class SharedValues:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._room = _TABLE_BYTES

    def share(self, resource: Resource) -> None:
        """Replaces fields of the object with equal values that other objects hold.

        An object that is in progress will soon be replaced, so it is not worth the time.
        """
        if isinstance(resource, Secret | ConfigMap):
            self._share_metadata(resource.metadata)
            _share_keys(resource, resource.metadata)
        elif isinstance(resource, Installation) and resource.status.phase == Phase.SUCCEEDED:
            self._share_metadata(resource.metadata)
            self._share_fields(resource.spec, "blueprint", "imports")
            self._share_fields(resource.status, "phase", "conditions")
            status = resource.status
            for each in filter(None, (status.run, status.installed, *status.history)):
                self._share_fields(each, "snapshot")
                _share_keys(each)
            # The status has more fields than Python shares keys for.
            _share_keys(resource, resource.metadata, resource.spec)
        elif isinstance(resource, DeployItem) and resource.status.phase == Phase.SUCCEEDED:
            self._share_metadata(resource.metadata)
            self._share_fields(resource.spec, "type", "context", "target")
            self._share_fields(resource.status, "phase", "conditions", "deployer", "transition_times")
            self._share_fields(resource.status, "job_id", "job_id_finished")
            _share_keys(resource, resource.metadata, resource.spec, resource.status)

    def _share_metadata(self, metadata: ObjectMeta) -> None:
        fields = metadata.__dict__
        for name in ("name", "namespace"):
            fields[name] = self._text(fields[name])
        finalizers = metadata.finalizers
        fields["finalizers"] = self._shared(finalizers, finalizers, sum(map(len, finalizers)))
        for name in ("labels", "annotations"):
            entries = {key: self._text(value) for key, value in fields[name].items()}
            fields[name] = entries or self._shared(dict, entries, 0)

    def _share_fields(self, model: Model, *names: str) -> None:
        fields = model.__dict__
        for name in names:
            if isinstance(value := fields[name], str):
                fields[name] = self._text(value)
            elif value:
                try:
                    text = model.__pydantic_serializer__.to_json(model, include={name}, exclude_unset=True)
                except ValueError:
                    continue  # It is nested too deeply, which a reconcile reports.
                # A model takes several times the size of its JSON, and a blueprint keeps its files.
                fields[name] = self._shared((type(model), text), value, 4 * len(text))

    def _text(self, text: str) -> str:
        found: str = self._values.get(text) or self._shared(text, text, len(text))
        return found

    def _shared(self, key: Hashable, value: Any, size: int) -> Any:
        if key not in self._values:
            if size > _TABLE_BYTES:
                return value
            if self._room < size:
                self._values, self._room = {}, _TABLE_BYTES
            self._values[key] = value
            self._room -= size + _ENTRY_BYTES
        return self._values[key]


def _share_keys(*models: Model) -> None:
    """Gives each model a key-sharing dictionary (PEP 412), which is a third the size of pydantic's own."""
    for model in models:
        plain = _plain_class(type(model))()
        for name, value in model.__dict__.items():
            setattr(plain, name, value)
        object.__setattr__(model, "__dict__", plain.__dict__)


@cache
def _plain_class(model: type) -> type:
    return type(model.__name__, (), {})
