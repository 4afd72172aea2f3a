"""Shows a landscape until it has reached its end."""

import asyncio
from contextlib import suppress

from landscaper.api.base import Key
from landscaper.api.status import FAILED_PHASES, Phase
from landscaper.cli.mirror import Mirror, mirrored
from landscaper.cli.printing import printable
from landscaper.cli.tree import Display, forest
from landscaper.engine.graph import predecessors
from landscaper.engine.landscape import View
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client

_REDRAW_SECONDS = 0.1
_CAUSES_SHOWN = 10


async def follow(
    client: Client,
    namespace: str,
    keys: list[Key],
    timeout: float,
    until_gone: bool = False,
    patient: bool = True,
) -> None:
    """Follows all roots if `keys` is empty. Raises BadInput unless they succeed.

    A patient wait goes on while somebody could still supply an import or an approval.
    """
    async with mirrored(client, namespace) as mirror:
        with Display(with_namespaces=not namespace) as display, suppress(TimeoutError):
            async with asyncio.timeout(timeout or None):
                while True:
                    mirror.changed.clear()
                    chosen = _chosen(mirror, keys)
                    remaining = [key for key in chosen if key in mirror.installations]
                    done = not remaining if until_gone else await mirror.have_succeeded(chosen)
                    hopeless = (
                        not done
                        and (not patient or _has_failure(mirror, chosen, until_gone))
                        and await mirror.is_at_rest()
                    )
                    display.show(forest(mirror.landscape, keys))
                    if done:
                        return
                    if hopeless and not mirror.changed.is_set():
                        raise BadInput(_causes(mirror, chosen, until_gone))
                    await _next_change(mirror)
        raise BadInput(f"timed out\n{_causes(mirror, _chosen(mirror, keys), until_gone)}")


async def watch(client: Client, namespace: str, keys: list[Key], with_namespaces: bool) -> None:
    async with mirrored(client, namespace, statuses_only=True) as mirror:
        with Display(with_namespaces) as display:
            while True:
                mirror.changed.clear()
                display.show(forest(mirror.landscape, keys))
                await _next_change(mirror)


async def _next_change(mirror: Mirror) -> None:
    await asyncio.sleep(_REDRAW_SECONDS + len(mirror.installations) / 2000)
    await mirror.changed.wait()


def _chosen(mirror: Mirror, keys: list[Key]) -> list[Key]:
    return keys or [key for key, each in mirror.installations.items() if not each.parent]


def _has_failure(mirror: Mirror, keys: list[Key], until_gone: bool) -> bool:
    """In one of these, or unless they are being deleted, anywhere upstream. A suspension is as final."""
    view, reached = View(mirror.landscape, {}), dict.fromkeys(keys)
    frontier = list(reached)
    for key in frontier:
        installation = mirror.installations.get(key)
        if installation.status.phase in FAILED_PHASES if installation else not until_gone:
            return True
        if installation and installation.spec.suspend and key in keys and not until_gone:
            return True
        fresh = (
            [] if until_gone else [each for each in view.concluded(predecessors, key) if each not in reached]
        )
        reached.update(dict.fromkeys(fresh))
        frontier += fresh
    return False


def _causes(mirror: Mirror, keys: list[Key], until_gone: bool) -> str:
    found = [mirror.installations[key] for key in keys if key in mirror.installations]
    open_ones = [
        each for each in found if until_gone or each.spec.suspend or each.status.phase != Phase.SUCCEEDED
    ]
    open_ones.sort(key=lambda each: each.status.phase not in FAILED_PHASES)
    causes = [
        each.status.message or f"{each.path}: no controller has acted on it; is one running?"
        for each in open_ones
    ]
    causes += [
        f"{key.name}: it has been deleted"
        for key in keys
        if key not in mirror.installations and not until_gone
    ]
    return (
        printable("\n".join(causes[:_CAUSES_SHOWN]))
        or "the latest inputs have not reached every Installation"
    )
