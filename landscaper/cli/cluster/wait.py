"""Shows a landscape until it has reached its end."""

import asyncio
from contextlib import suppress

from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.cli.cluster.cache import LandscapeCache, cached_landscape
from landscaper.cli.output.printing import printable
from landscaper.cli.output.tree import Display, forest, top_level_keys
from landscaper.engine.core.graph import predecessors
from landscaper.engine.core.landscape import TopLevel, TypedKey, View
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client

_REDRAW_SECONDS = 0.1
_CAUSES_SHOWN = 10


async def follow(
    client: Client,
    namespace: str,
    subjects: list[TypedKey],
    timeout: float,
    until_gone: bool = False,
    patient: bool = True,
) -> None:
    """Follows all roots if `subjects` is empty. Raises BadInput unless they succeed.

    A patient wait goes on while somebody could still supply an import or an approval.
    """
    async with cached_landscape(client, namespace) as cache:
        with Display(with_namespaces=not namespace) as display, suppress(TimeoutError):
            async with asyncio.timeout(timeout or None):
                while True:
                    cache.changed.clear()
                    chosen = subjects or top_level_keys(cache.landscape)
                    remaining = list(filter(cache.get, chosen))
                    done = not remaining if until_gone else await cache.have_succeeded(chosen)
                    hopeless = (
                        not done
                        and (not patient or _has_failure(cache, chosen, until_gone))
                        and await cache.is_at_rest()
                    )
                    display.show(forest(cache.landscape, subjects))
                    if done:
                        return
                    if hopeless:
                        raise BadInput(_causes(cache, chosen, until_gone))
                    await _next_change(cache)
        raise BadInput(
            f"timed out\n{_causes(cache, subjects or top_level_keys(cache.landscape), until_gone)}"
        )


async def watch(client: Client, namespace: str, subjects: list[TypedKey], with_namespaces: bool) -> None:
    async with cached_landscape(client, namespace, statuses_only=True) as cache:
        with Display(with_namespaces) as display:
            while True:
                cache.changed.clear()
                display.show(forest(cache.landscape, subjects))
                await _next_change(cache)


async def _next_change(cache: LandscapeCache) -> None:
    await asyncio.sleep(_REDRAW_SECONDS + len(cache.installations) / 2000)
    await cache.changed.wait()


def _has_failure(cache: LandscapeCache, subjects: list[TypedKey], until_gone: bool) -> bool:
    """In one of these, or unless they are being deleted, anywhere upstream. A suspension is as final."""
    view, reached = View(cache.landscape, {}), dict.fromkeys(subjects)
    frontier = list(reached)
    for subject in frontier:
        top = cache.get(subject)
        if top.status.phase in FAILED_PHASES if top else not until_gone:
            return True
        if until_gone or not top:
            continue
        if _is_suspended(top) and subject in subjects:
            return True
        upstream = view.memoized(predecessors, top.key) if isinstance(top, Installation) else ()
        fresh: list[TypedKey] = [
            (Installation, key) for key in upstream if (Installation, key) not in reached
        ]
        reached.update(dict.fromkeys(fresh))
        frontier += fresh
    return False


def _is_suspended(top: TopLevel) -> bool:
    return not isinstance(top, Module) and top.spec.suspend


def _causes(cache: LandscapeCache, subjects: list[TypedKey], until_gone: bool) -> str:
    found = list(filter(None, map(cache.get, subjects)))
    open_ones = [
        each for each in found if until_gone or _is_suspended(each) or each.status.phase != Phase.SUCCEEDED
    ]
    open_ones.sort(key=lambda each: each.status.phase not in FAILED_PHASES)
    causes = [
        each.status.message or f"{each.name}: no controller has acted on it; is one running?"
        for each in open_ones
    ]
    causes += [
        f"{each[1].name}: it has been deleted" for each in subjects if not cache.get(each) and not until_gone
    ]
    return (
        printable("\n".join(list(dict.fromkeys(causes))[:_CAUSES_SHOWN]))
        or "the latest inputs have not reached every Installation"
    )
