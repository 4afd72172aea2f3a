"""Keeps a row for each object that the overview can list or find, so that no page works them all out."""

from collections import defaultdict
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Key, Resource
from landscaper.describe.addresses import MODELS
from landscaper.describe.hierarchy import Subject
from landscaper.describe.states import (
    NEEDS_A_PERSON,
    URGENCY,
    State,
    health_of,
    health_word,
    result_of,
    state_of,
    summary_of,
    version_of,
)
from landscaper.engine.core.landscape import Landscape
from landscaper.engine.core.slots import exported_slots

_SEARCHED_CHARACTERS = 2000


class Row(NamedTuple):
    """Rows sort in the order in which they are shown."""

    urgency: int
    namespace: str
    path: str
    kind: str
    name: str
    state: State
    owner: str
    """The name of an item's Installation, or of a member's Fleet."""
    text: str
    """What a search looks at."""
    subject: Subject


class Group(NamedTuple):
    namespace: str
    model: type[Resource]
    is_nested: bool
    """Whether these are sub-Installations or items, which only a search shows."""


class Rows:
    def __init__(self, landscape: Landscape) -> None:
        self._stores = landscape.stores
        self._groups: defaultdict[Group, dict[str, Row]] = defaultdict(dict)
        self._outdated = {(model, key) for model in MODELS.values() for key in self._stores[model].objects}

    def note_change(self, model: type[Resource], key: Key) -> None:
        if issubclass(model, Subject):
            self._forget(model, key)
            if key in self._stores[model].objects:
                self._outdated.add((model, key))

    def groups(self) -> dict[Group, dict[str, Row]]:
        """Returns the rows of all namespaces, by their objects' names."""
        for model, key in sorted(self._outdated, key=lambda outdated: outdated[1]):
            subject: Subject = self._stores[model].objects[key]
            if not (isinstance(subject, Module) and subject.spec.dry_run):
                is_nested = model is DeployItem or (
                    isinstance(subject, Installation) and bool(subject.parent)
                )
                self._groups[Group(key.namespace, model, is_nested)][key.name] = _row(subject)
        self._outdated.clear()
        return self._groups

    def _forget(self, model: type[Subject], key: Key) -> None:
        self._outdated.discard((model, key))
        for is_nested in (False, True):
            group = Group(key.namespace, model, is_nested)
            if self._groups.get(group, {}).pop(key.name, None) and not self._groups[group]:
                del self._groups[group]


def _row(subject: Subject) -> Row:
    state, (namespace, name), kind = state_of(subject), subject.key, subject.kind.name
    words = [namespace, subject.path, f"{kind}/{name}", state, result_of(subject), version_of(subject)]
    words.append(summary_of(subject)[:_SEARCHED_CHARACTERS])
    if health := health_of(subject):
        words.append(health_word(health.state))
    if isinstance(subject, Installation):
        words += [f"{key} {slot}" for slot, key in exported_slots(subject).items()]
    owner = subject.metadata.labels.get(
        names.INSTALLATION if isinstance(subject, DeployItem) else names.FLEET
    )
    urgency, text = min(URGENCY[state], len(NEEDS_A_PERSON)), " ".join(words).casefold()
    return Row(urgency, namespace, subject.path, kind, name, state, owner or "", text, subject)
