"""Shows the status tree while a command waits for objects to succeed or to be deleted."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.cli.cluster.cache import LandscapeCache, cached_landscape
from landscaper.cli.cluster.session import namespace_to_load
from landscaper.cli.output.printing import printable
from landscaper.cli.output.tree import Display, forest, with_applied
from landscaper.engine.core.graph import predecessors
from landscaper.engine.core.landscape import TopLevel, TypedKey, View
from landscaper.engine.core.requests import ResponseNeeded
from landscaper.engine.describe.hierarchy import top_level_keys
from landscaper.engine.holds import HeldBack, Holdable, all_held, described, held_back, way_out
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client

_REDRAW_SECONDS = 0.1
_CAUSES_SHOWN = 10

Excuse = Callable[[Holdable, HeldBack], bool]


async def follow(
    client: Client,
    namespace: str,
    subjects: list[TypedKey],
    timeout: float,
    until_gone: bool = False,
    wait_for_user: bool = True,
    through_bootstrap: bool = True,
    is_excused: Excuse | None = None,
) -> None:
    """Waits for the subjects, or for all top-level objects if there are none.

    It raises BadInput on a timeout, or on a failure once nothing else is in progress. If `wait_for_user` is
    True, it keeps waiting while somebody could still supply a missing import or an approval. With
    `until_gone` it also returns when a subject asks for approval.

    With `is_excused`, it is a failure too if a subject that has succeeded holds back its latest inputs.
    """
    through_bootstrap &= not until_gone
    loaded = await namespace_to_load(client, namespace, subjects) if through_bootstrap else namespace
    async with cached_landscape(client, loaded) as cache:

        def awaited() -> list[TypedKey]:
            named = subjects or top_level_keys(cache.landscape, namespace)
            return with_applied(cache.landscape, named) if through_bootstrap else named

        with Display(with_namespaces=not namespace) as display, suppress(TimeoutError):
            async with asyncio.timeout(timeout or None):
                while True:
                    cache.changed.clear()
                    chosen = awaited()
                    remaining = list(filter(cache.get, chosen))
                    done = not remaining if until_gone else await cache.have_succeeded(chosen)
                    done = done or (until_gone and any(asks_for_approval(cache.get(one)) for one in chosen))
                    stuck = (
                        not done
                        and (not wait_for_user or _has_failure(cache, chosen, until_gone))
                        and await cache.is_at_rest()
                    )
                    display.show(forest(cache.landscape, subjects, namespace))
                    if done:
                        if is_excused:
                            await _require_deployed(cache, chosen, is_excused)
                        return
                    if stuck:
                        raise BadInput(_causes(cache, chosen, until_gone))
                    await _next_change(cache)
        raise BadInput(f"timed out\n{_causes(cache, awaited(), until_gone)}")


async def _require_deployed(cache: LandscapeCache, subjects: list[TypedKey], is_excused: Excuse) -> None:
    problems = []
    for own in all_held(cache.landscape):
        namespace, root = own.key.namespace, own.path.partition("/")[0]
        top = cache.get((type(own), Key(namespace, root)))
        fleet = top.metadata.labels.get(names.FLEET, "") if top else ""
        if {(type(own), Key(namespace, root)), (Fleet, Key(namespace, fleet))}.isdisjoint(subjects):
            continue
        held: HeldBack | None = HeldBack()
        verdict = "its latest inputs may be held back"
        # This cache fetches nothing from a Source, and a viewer cannot read the imports.
        with suppress(ResponseNeeded):
            if cache.complete:
                held = await cache.query(partial(held_back, subject=own))
                verdict = "its latest inputs are held back"
        if held and not is_excused(own, held):
            problems.append(f"{own.path} is {described(own)}, so {verdict}\nTo go on, run: {way_out(own)}")
    if problems:
        raise BadInput("\n".join(problems[:_CAUSES_SHOWN]))


def asks_for_approval(subject: TopLevel | None) -> bool:
    if not subject or not (approval := subject.status.pending_approval):
        return False
    is_current = subject.status.observed_generation == subject.metadata.generation
    return is_current and subject.metadata.annotations.get(names.APPROVE) != approval.id


async def watch(client: Client, namespace: str, subjects: list[TypedKey], with_namespaces: bool) -> None:
    """Shows the status tree and its changes until it is cancelled."""
    loaded = await namespace_to_load(client, namespace, subjects)
    async with cached_landscape(client, loaded, statuses_only=True) as cache:
        with Display(with_namespaces) as display:
            while True:
                cache.changed.clear()
                display.show(forest(cache.landscape, subjects, namespace))
                await _next_change(cache)


async def _next_change(cache: LandscapeCache) -> None:
    await asyncio.sleep(_REDRAW_SECONDS + len(cache.installations) / 2000)
    await cache.changed.wait()


def _has_failure(cache: LandscapeCache, subjects: list[TypedKey], until_gone: bool) -> bool:
    """Returns whether a subject has failed.

    Unless the subjects are being deleted, a missing or suspended subject counts too, and so does a failure
    anywhere upstream.
    """
    view, reached = View(cache.landscape, {}), dict.fromkeys(subjects)
    frontier = list(reached)
    for subject in frontier:
        resource = cache.get(subject)
        if resource.status.phase in FAILED_PHASES if resource else not until_gone:
            return True
        if until_gone or not resource:
            continue
        if _is_suspended(resource) and subject in subjects:
            return True
        upstream = view.memoized(predecessors, resource.key) if isinstance(resource, Installation) else ()
        fresh: list[TypedKey] = [
            (Installation, key) for key in upstream if (Installation, key) not in reached
        ]
        reached.update(dict.fromkeys(fresh))
        frontier += fresh
    return False


def _is_suspended(resource: TopLevel) -> bool:
    return not isinstance(resource, Module) and resource.spec.suspend


def _causes(cache: LandscapeCache, subjects: list[TypedKey], until_gone: bool) -> str:
    found = list(filter(None, map(cache.get, subjects)))
    unfinished = [
        each
        for each in found
        if until_gone
        or _is_suspended(each)
        or each.status.phase != Phase.SUCCEEDED
        or (isinstance(each, Installation) and each.status.pending_prune)
    ]
    unfinished.sort(key=lambda each: each.status.phase not in FAILED_PHASES)
    causes = [
        each.status.message or f"{each.name}: no controller has acted on it; is one running?"
        for each in unfinished
    ]
    causes += [
        f"{each[1].name}: it has been deleted" for each in subjects if not cache.get(each) and not until_gone
    ]
    return (
        printable("\n".join(list(dict.fromkeys(causes))[:_CAUSES_SHOWN]))
        or "the latest inputs have not reached every Installation"
    )
