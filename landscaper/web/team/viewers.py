"""Asks the API server what each person may list, and asks again while they have a page open.

To ask about every namespace would cost thousands of requests for each person. So a watch of RoleBindings
tells which namespaces name them at all. It grants nothing: each answer is the API server's.
"""

import asyncio
import random
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Kind, Resource
from landscaper.api.meta.store import Store
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.informer import Informer
from landscaper.web.reads import Reads, Shared, in_time
from landscaper.web.team.people import RENEW_SECONDS, VALID_SECONDS, Person
from landscaper.web.visible import Rights
from landscaper.web.visit import Viewer
from landscaper.web.watched import KINDS

_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
_EVERYBODY = "system:authenticated"
_RETRY_SECONDS = 2
_IDLE_SECONDS = 600
_MOST_PEOPLE = 2000
_AT_ONCE = 8


class _Binding(NamedTuple):
    namespace: str
    version: str
    subjects: frozenset[tuple[str, str]]


@dataclass
class _Review:
    viewer: Viewer
    bindings: frozenset[_Binding]
    started: float
    due: float
    is_early: bool
    """Whether it came right after a change of a binding, which the API server may not have applied yet."""
    tag: str
    """That of the page which has led to it."""


class Viewers:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._bindings: Store[_Binding] = Store(lambda binding: binding.subjects)
        self._reviews: TTLCache[Person, _Review, float] = TTLCache(_MOST_PEOPLE, _IDLE_SECONDS)
        self.informer = Informer(shared.watched.client, _ROLE_BINDING, self._observe)

    async def of(self, person: Person, tag: str) -> Viewer:
        """`tag` is that of the browser's page. Raises ApiError if the rights are too old to be used."""
        review, now = self._reviews.get(person), time.monotonic()
        start = partial(self._shared.tasks.start, partial(self._review, person, tag), person)
        if not review or now > review.started + VALID_SECONDS or review.bindings != self._bindings_of(person):
            return await asyncio.shield(start())
        # Another replica has found other rights. Unless both agree, the page flips between the two.
        if tag and tag != review.tag and review.viewer.rights.id not in tag:
            review.tag = tag
            with suppress(ApiError):
                return await asyncio.shield(start())
        if now > review.due:
            review.due = now + _RETRY_SECONDS
            start()
        return review.viewer

    async def _review(self, person: Person, tag: str) -> Viewer:
        started, bindings, before = time.monotonic(), self._bindings_of(person), self._reviews.get(person)
        client = self._shared.watched.client.impersonating(*person)
        rights = await _rights(client, sorted({binding.namespace for binding in bindings}))
        is_early = bool(before and before.bindings != bindings)
        if before and before.viewer.rights == rights and not (is_early or before.is_early):
            viewer = before.viewer
        else:
            viewer = Viewer(rights, Reads(self._shared, client), *person)
            self._shared.watched.changes.notify()
        # After a restart all people come at once, and must not stay in step.
        due = started + (_RETRY_SECONDS if is_early else RENEW_SECONDS * random.uniform(0.6, 1))
        self._reviews[person] = _Review(viewer, bindings, started, due, is_early, tag)
        return viewer

    def _bindings_of(self, person: Person) -> frozenset[_Binding]:
        def subjects() -> Iterator[Hashable]:
            yield "User", person.user
            yield from (("Group", group) for group in (*person.groups, _EVERYBODY))

        return frozenset(binding for subject in subjects() for binding in self._bindings.unordered(subject))

    def _observe(self, key: Key, obj: Json | None) -> None:
        named = obj.get("subjects") or () if obj else ()
        subjects = frozenset((one["kind"], one["name"]) for one in named if one["kind"] != "ServiceAccount")
        binding = _Binding(key.namespace, obj["metadata"]["resourceVersion"], subjects) if obj else None
        if self._bindings.replace(key, binding if subjects else None) or subjects:
            self._shared.watched.changes.notify()


async def _rights(client: Client, namespaces: list[str]) -> Rights:
    async def granted(asked: list[tuple[type[Resource], str]]) -> list[tuple[type[Resource], str]]:
        async def may_list(pair: tuple[type[Resource], str]) -> bool:
            return await in_time(partial(client.may, "list", pair[0].kind, Key(pair[1], "")))

        answers = await concurrently(may_list, asked, _AT_ONCE)
        return [pair for pair, is_allowed in zip(asked, answers, strict=True) if is_allowed]

    everywhere = frozenset(model for model, _ in await granted([(model, "") for model in KINDS]))
    roots = [] if Installation in everywhere else await granted([(Installation, name) for name in namespaces])
    visible = namespaces if Installation in everywhere else [name for _, name in roots]
    others = [model for model in KINDS if model not in (*everywhere, Installation)]
    found = await granted([(model, name) for name in visible for model in others])
    return Rights(everywhere, frozenset([*roots, *found]))
