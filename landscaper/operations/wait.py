"""Waits for objects to succeed or to be deleted, and shows their tree meanwhile."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key, utc_now
from landscaper.api.meta.health import HealthState
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.base.errors import BadInput, printable
from landscaper.describe.hierarchy import applied_keys, lineage_of, top_level_keys
from landscaper.describe.states import trouble_of
from landscaper.describe.tree import forest
from landscaper.driver.cache import LandscapeCache, cached_landscape, read_landscape
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.graph import predecessors
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel, TypedKey, View
from landscaper.engine.core.requests import ResponseNeeded
from landscaper.engine.holds import HeldBack, Holdable, all_held, described, held_back, way_out
from landscaper.engine.inputs.sources import has_latest_spec
from landscaper.kube.client import Client
from landscaper.operations import commits
from landscaper.operations.commits import Excuse
from landscaper.operations.console import Console
from landscaper.operations.lookup import (
    named_objects,
    namespace_to_load,
    split_kind,
    top_level_objects,
    typed_keys,
)
from landscaper.runtime.watch import Located, selections_for, wait_until

_REDRAW_SECONDS = 0.1
_CAUSES_SHOWN = 10
_OBSERVED_SECONDS = 60
_NOT_OBSERVED = "no controller has answered; is one running?"


async def wait_for_success(
    client: Client,
    console: Console,
    namespace: str,
    named: Sequence[str],
    commit: str | None,
    timeout: float,
    healthy_for: float | None = None,
) -> None:
    """Waits for the named objects, or else for all. With `commit`, it must be what they have deployed."""
    if commit is not None:
        commit, started = commits.commit_id(commit), time.monotonic()
        await commits.wait_for_commit(client, namespace, commit, timeout)
        timeout = timeout and max(timeout - (time.monotonic() - started), 1)
        if named:
            # The commit may be the one that creates or changes them.
            await _wait_for_specs(client, console, named, timeout)
    if not named and not await top_level_objects(client, namespace):
        raise BadInput("there are no Installations" + (namespace and f" in the namespace {namespace}"))
    is_excused = await commits.commit_excuse(client, namespace, commit) if commit else None
    subjects = typed_keys(await named_objects(client, named))
    await follow(
        client, console, namespace, subjects, timeout, is_excused=is_excused, healthy_for=healthy_for
    )
    if commit:
        await commits.require_commit(client, namespace, commit)


async def _wait_for_specs(client: Client, console: Console, named: Sequence[str], timeout: float) -> None:
    """The root `bootstrap` may fail for a bad root, and have applied the named ones all the same."""
    try:
        await wait_for_bootstrap(client, console, timeout)
    except BadInput as failure:
        roots = ["/".join(name.split("/")[: 2 if split_kind(name)[0] else 1]) for name in named]
        with suppress(BadInput):
            view = View(await read_landscape(client, client.connection.namespace), {})
            tops = [lineage_of(view, root)[0] for root in await named_objects(client, roots)]
            if all(has_latest_spec(view, top) for top in tops):
                return
        raise failure from None


async def wait_for_bootstrap(client: Client, console: Console, timeout: float) -> None:
    """Waits until the root `bootstrap`, if there is one, has applied its folder."""
    key = Key(client.connection.namespace, names.BOOTSTRAP_NAME)
    if await client.get(Installation.kind, key):
        await follow(client, console, key.namespace, [(Installation, key)], timeout, through_bootstrap=False)


async def wait_for_applied(
    client: Client, console: Console, given: list[Json], applied: list[Located], timeout: float
) -> None:
    """Waits for the top-level objects that were applied, or for all in a namespace that got none."""

    def is_pinned_by_file(subject: Holdable, _: HeldBack) -> bool:
        return any(
            (obj["kind"], obj["metadata"]["name"]) == (subject.kind.name, subject.name)
            and obj["spec"].get("revision")
            for obj in given
        )

    subjects: list[TypedKey] = [
        (model, key) for kind, key in applied for model in TOP_LEVEL_KINDS if kind == model.kind
    ]
    for namespace in sorted({key.namespace for _, key in applied if key.namespace}):
        own = [subject for subject in subjects if subject[1].namespace == namespace]
        await follow(client, console, namespace, own, timeout, is_excused=is_pinned_by_file)


async def wait_until_observed(
    client: Client, model: type[Source] | type[Module], keys: list[Key]
) -> list[Json]:
    """Returns the objects once the controller has caught up with them. Missing ones are left out."""
    places, found = [(model.kind, key) for key in keys], list[Json]()

    def has_current_status(obj: Json) -> bool:
        if model is Source:
            return is_observed(Source.model_validate(obj))
        return bool(obj["status"].get("observedGeneration") == obj["metadata"]["generation"])

    def check(seen: Mapping[Located, Json]) -> str | None:
        found[:] = [seen[place] for place in places if place in seen]
        return None if all(map(has_current_status, found)) else _NOT_OBSERVED

    try:
        async with asyncio.timeout(_OBSERVED_SECONDS):
            if keys:
                await wait_until(client, selections_for(places), check)
    except TimeoutError:
        raise BadInput(_NOT_OBSERVED) from None
    return found


async def follow(
    client: Client,
    console: Console,
    namespace: str,
    subjects: list[TypedKey],
    timeout: float,
    until_gone: bool = False,
    wait_for_user: bool = True,
    through_bootstrap: bool = True,
    is_excused: Excuse | None = None,
    healthy_for: float | None = None,
) -> None:
    """Waits for the subjects, or for all top-level objects if there are none.

    It raises BadInput on a timeout, or on a failure once nothing else is in progress. If `wait_for_user` is
    True, it keeps waiting while somebody could still supply a missing import or an approval. With
    `until_gone` it also returns when a subject asks for approval.

    With `is_excused`, it is a failure too if a subject that has succeeded holds back its latest inputs.

    A Degraded subject counts as a failure. With `healthy_for`, it may still recover, and all subjects must
    have been Healthy for that many seconds. Without `through_bootstrap`, health does not count, since that
    of the root `bootstrap` does not tell whether it has applied its folder.
    """
    through_bootstrap &= not until_gone
    loaded = await namespace_to_load(client, namespace, subjects) if through_bootstrap else namespace
    async with cached_landscape(client, loaded) as cache:

        def awaited() -> list[TypedKey]:
            named = subjects or top_level_keys(cache.landscape, namespace)
            applied = applied_keys(View(cache.landscape, {}), named) if through_bootstrap else []
            return list(dict.fromkeys([*named, *applied]))

        timer: asyncio.TimerHandle | None = None
        with console.trees(with_namespaces=not namespace) as show, suppress(TimeoutError):
            async with asyncio.timeout(timeout or None):
                async for count in cache.watch:
                    chosen = awaited()
                    remaining = list(filter(cache.get, chosen))
                    done = not remaining if until_gone else await cache.have_succeeded(chosen)
                    done = done or (until_gone and any(asks_for_approval(cache.get(one)) for one in chosen))
                    found = filter(None, map(cache.get, chosen if through_bootstrap else ()))
                    seconds = max((_seconds_to_go(top, healthy_for) for top in found), default=0)
                    if timer:
                        timer.cancel()
                    if done and 0 < seconds < math.inf:
                        timer = asyncio.get_running_loop().call_later(seconds, cache.watch.changes.notify)
                    done = done and not seconds
                    is_degraded = seconds > 0 and healthy_for is None
                    stuck = (
                        not done
                        and (not wait_for_user or is_degraded or _has_failure(cache, chosen, until_gone))
                        and await cache.is_at_rest(count)
                    )
                    show(forest(cache.landscape, subjects, namespace))
                    if done:
                        if is_excused:
                            await _require_deployed(cache, chosen, is_excused)
                        return
                    if stuck:
                        raise BadInput(_causes(cache, chosen, until_gone, healthy_for))
                    await _pause(cache)
        raise BadInput(f"timed out\n{_causes(cache, awaited(), until_gone, healthy_for)}")


def _seconds_to_go(top: TopLevel, healthy_for: float | None) -> float:
    """Returns how much longer the health holds up a wait. That is infinite if it has to change first."""
    health, ready = top.status.health, top.status.ready
    if healthy_for is None or not health:
        return math.inf if top.status.is_degraded else 0
    if health.state != HealthState.HEALTHY:
        return math.inf
    # The time before the last run says nothing about what that run has deployed.
    since = max(health.since, ready.last_transition_time) if ready else health.since
    return max(healthy_for - (utc_now() - since).total_seconds(), 0)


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
    return is_current and not approval.is_given(subject)


async def watch_statuses(client: Client, console: Console, namespace: str, subjects: list[TypedKey]) -> None:
    """Shows the status tree and its changes until it is cancelled."""
    loaded = await namespace_to_load(client, namespace, subjects)
    async with cached_landscape(client, loaded, statuses_only=True) as cache:
        with console.trees(with_namespaces=not namespace) as show:
            async for _ in cache.watch:
                show(forest(cache.landscape, subjects, namespace))
                await _pause(cache)


async def _pause(cache: LandscapeCache) -> None:
    await asyncio.sleep(_REDRAW_SECONDS + len(cache.installations) / 2000)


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


def _health_cause(top: TopLevel) -> str:
    if trouble := trouble_of(top):
        return f"{top.path}: its health is {trouble.state}: {trouble.message}"
    return f"{top.path}: it has not been Healthy for long enough"


def _causes(
    cache: LandscapeCache, subjects: list[TypedKey], until_gone: bool, healthy_for: float | None
) -> str:
    found = list(filter(None, map(cache.get, subjects)))
    unfinished = [
        top
        for top in found
        if until_gone
        or _is_suspended(top)
        or top.status.phase != Phase.SUCCEEDED
        or (isinstance(top, Installation) and top.status.pending_prune)
    ]
    unfinished.sort(key=lambda top: top.status.phase not in FAILED_PHASES)
    causes = [
        top.status.message or f"{top.name}: no controller has acted on it; is one running?"
        for top in unfinished
    ]
    causes += [
        _health_cause(top)
        for top in found
        if top.status.phase == Phase.SUCCEEDED and not until_gone and _seconds_to_go(top, healthy_for)
    ]
    causes += [
        f"{key.name}: it has been deleted"
        for model, key in subjects
        if not cache.get((model, key)) and not until_gone
    ]
    return (
        printable("\n".join(list(dict.fromkeys(causes))[:_CAUSES_SHOWN]))
        or "the latest inputs have not reached every Installation"
    )
