"""Sends a revision of a Fleet to one of its waves, after showing what that would change."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision, KeptRevision, WaveStatus
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.status import FAILED_PHASES
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, located, printable, suggestion
from landscaper.describe.plan_text import plan_lines
from landscaper.describe.stages import contents_of, in_stage
from landscaper.describe.tree import forest
from landscaper.driver.cache import cached_landscape
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.members import members_of
from landscaper.engine.fleet.promotion import obstacle, promotable, promotion, requested_promotion
from landscaper.engine.fleet.windows import next_opening
from landscaper.engine.simulation.plan import Plan
from landscaper.kube.client import Client
from landscaper.kube.errors import Forbidden
from landscaper.operations.actions import own_user
from landscaper.operations.console import Console
from landscaper.operations.lookup import listed, split_kind, typed_keys
from landscaper.operations.plans import reviews
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sources.access import AccessPolicy

_ANSWER_SECONDS = 60


async def named_fleet(client: Client, name: str) -> Fleet:
    namespace, name = client.connection.namespace, split_kind(name, [Fleet])[1]
    fleets = {fleet.name: fleet for fleet in await listed(client, Fleet, namespace)}
    if name not in fleets:
        raise BadInput(f'there is no Fleet "{name}" in the namespace {namespace}{suggestion(name, fleets)}')
    return fleets[name]


def revision_to_send(fleet: Fleet, wave: str, number: int | None) -> KeptRevision | None:
    """Returns None if the wave is done with that revision already. Raises BadInput if it cannot be sent."""
    with located(fleet.name):
        if fleet.deleting or fleet.flag(names.PAUSED):
            raise BadInput("it is being deleted" if fleet.deleting else "it is paused")
        if fleet.spec.suspend:
            raise BadInput(
                f"it is suspended; first run: {command(fleet.key.namespace, 'resume', fleet.argument)}"
            )
        revision, status = promotable(fleet, wave, number), _wave(fleet, wave)
        if status.revision != revision.number or not _has_passed(fleet, wave, revision.number):
            return revision
        # Whoever names no revision expects the newest, and must not take an older one for it.
        if not number and (newest := fleet.status.revisions[-1]).number != revision.number:
            raise BadInput(
                f'the wave "{wave}" has revision {revision.number} already, and revision {newest.number} '
                f"{obstacle(fleet.status, status, newest)}"
            )
        return None


def worth_sending(fleet: Fleet, wave: str, number: int | None = None) -> KeptRevision:
    """Works like `revision_to_send`, but also refuses a promotion that would change nothing."""
    revision, status = revision_to_send(fleet, wave, number), _wave(fleet, wave)
    newest, promoted = fleet.status.revisions[-1], status.promotion
    with located(fleet.name):
        if requested_promotion(fleet):
            raise BadInput("another promotion waits for the controller")
        if not revision or revision.number == status.revision:
            if not number and (why := obstacle(fleet.status, status, newest)):
                raise BadInput(f"revision {newest.number} {why}")
            raise BadInput(f'the wave "{wave}" has revision {status.revision} already')
        if promoted and promoted.revision == revision.number:
            raise BadInput(f"revision {revision.number} is promoted already, and waits for its time")
    return revision


async def show_plan(
    client: Client, console: Console, fleet: Fleet, wave: str, revision: KeptRevision, skip: bool
) -> None:
    """Raises BadInput if the revision would fail there, or if that cannot be found out."""
    console.say(f'{fleet.name}: wave "{wave}" gets {_described(revision)}')
    if has := in_stage(fleet, _wave(fleet, wave)).revision:
        console.say(f"It has {_described(has)}.")
    if skip:
        return
    try:
        plan = await reviews.make(client, fleet, reviews.of_promotion(fleet, wave, revision), AccessPolicy())
    except Forbidden as error:
        plan = Plan(errors=[str(error)])
    for line, colour in plan_lines(plan, all_fields=False):
        console.say(line, colour)
    for warning in plan.warnings:
        console.note(f"warning: {warning}")
    if plan.errors:
        advice = "Nothing was sent. To send it without a plan, add --skip-plan"
        raise BadInput(printable("\n".join([*plan.errors, advice])))


async def promote(
    client: Client, shown: Fleet, wave: str, revision: KeptRevision, ignore_windows: bool
) -> str:
    """Sends the revision, unless the wave has changed since `shown`. It waits for the controller's answer."""
    fleet = Fleet.model_validate(await client.get(shown.kind, shown.key))
    again = revision_to_send(fleet, wave, revision.number)
    is_same = again and reviews.of_promotion(fleet, wave, again) == reviews.of_promotion(
        shown, wave, revision
    )
    if not is_same or _asks_anew(shown, fleet, wave, revision.number):
        raise BadInput(f'the wave "{wave}" has changed since the plan, so nothing was sent; run this again')
    request = promotion(fleet, wave, revision, ignore_windows)
    annotations = request.annotations(await own_user(client))
    asked = await client.patch(fleet.kind, fleet.key, {"metadata": {"annotations": annotations}})
    fleet = await _answer(client, Fleet.model_validate(asked), request)
    recorded = (*fleet.status.approvals, *(given for old in fleet.status.history for given in old.approvals))
    if all(given.id != request.id for given in recorded):
        revision_to_send(fleet, wave, revision.number)
        raise BadInput("the Fleet has changed meanwhile, so nothing was sent; run this again")
    sent = f'promoted revision {revision.number} to wave "{wave}"'
    for settings in (settings for settings in fleet.spec.rollout.waves if settings.name == wave):
        if start := next_opening(settings.replace(windows=()) if ignore_windows else settings, utc_now()):
            return f"{sent}, which starts at {start:%Y-%m-%dT%H:%M:%S%z}"
    return sent + (", overriding its windows" if ignore_windows else "")


def _asks_anew(before: Fleet, after: Fleet, wave: str, number: int) -> bool:
    # The commit of a preview is in no revision, so only the wave's request tells of a new one.
    steps = map(reviews.of_approval, (before, after))
    asks_for_it = all((step.wave, step.revision) == (wave, number) for step in steps)
    requests = {
        fleet.status.pending_approval and fleet.status.pending_approval.id for fleet in (before, after)
    }
    return asks_for_it and len(requests) > 1


async def _answer(client: Client, fleet: Fleet, request: Approval) -> Fleet:
    """Returns the Fleet once the controller has taken the request off it."""
    place, latest = (fleet.kind, fleet.key), fleet

    def check(seen: Mapping[Located, Json]) -> str | None:
        nonlocal latest
        if place not in seen:
            raise BadInput(f"the Fleet {fleet.name} has been deleted")
        latest = Fleet.model_validate(seen[place])
        is_stale = int(latest.metadata.resource_version) < int(fleet.metadata.resource_version)
        return "not answered" if is_stale or request.is_given(latest) else None

    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await wait_until(client, selections_for([place]), check)
    except TimeoutError:
        # A request that is left would be carried out whenever the Fleet goes on, with nobody watching.
        removal = {
            "resourceVersion": latest.metadata.resource_version,
            "annotations": dict.fromkeys((names.APPROVE, names.APPROVED_BY)),
        }
        await client.patch(fleet.kind, fleet.key, {"metadata": removal})
        problem = "no controller has taken the promotion, so it is withdrawn"
        raise BadInput(printable(f"{problem}\n{latest.status.message}".strip())) from None
    return latest


async def wait_for_wave(
    client: Client, console: Console, fleet: Fleet, wave: str, number: int, timeout: float
) -> None:
    """Waits until the revision has passed the wave, whatever the other waves do."""
    (subject,), latest = typed_keys([fleet]), fleet
    async with cached_landscape(client, fleet.key.namespace, statuses_only=True) as cache:
        with console.trees(with_namespaces=False) as show, suppress(TimeoutError):
            async with asyncio.timeout(timeout or None):
                async for _ in cache.watch:
                    if not isinstance(found := cache.get(subject), Fleet):
                        raise BadInput(f"the Fleet {fleet.name} has been deleted")
                    latest = found
                    show(forest(cache.landscape, [subject]))
                    if _has_passed(latest, wave, number):
                        return
                    if failure := _failure(View(cache.landscape, {}), latest, wave, number):
                        raise BadInput(printable(f'revision {number} has not passed "{wave}": {failure}'))
    state = in_stage(latest, _wave(latest, wave))
    raise BadInput(printable(f'timed out: wave "{wave}" is {state.wave.state}; {"; ".join(state.phrases)}'))


def _has_passed(fleet: Fleet, wave: str, number: int) -> bool:
    status = _wave(fleet, wave)
    kept = {revision.number: revision for revision in (*fleet.status.history, *fleet.status.revisions)}
    stage = kept[number].stage(wave) if number in kept else None
    return bool(stage and stage.passed) or (status.revision, status.state) == (number, "Done")


def _failure(view: View, fleet: Fleet, wave: str, number: int) -> str:
    """Returns why the revision will not pass the wave unless somebody acts, or nothing if it still may."""
    status, kept = _wave(fleet, wave), {revision.number: revision for revision in fleet.status.revisions}
    if number not in kept or status.revision > number or fleet.spec.revision:
        return "another revision has replaced it"
    if kept[number].failure or status.revision < number:
        return kept[number].failure
    # The wave's state may be about a newer revision, which waits at its gate.
    stage = kept[number].stage(wave)
    has_failed = stage and stage.failed_at
    if has_failed and status.verification and not status.verification.since and status.verification.message:
        return status.verification.message
    members = members_of(view, fleet)
    for own in (members[name] for name in status.members if name in members):
        has_it = own.metadata.annotations.get(names.FLEET_REVISION) == str(number) and is_observed(own)
        if has_it and own.status.phase in FAILED_PHASES:
            return own.status.message
        if has_it and has_failed and own.status.is_degraded and own.status.health:
            return own.status.health.message
    return ""


def _wave(fleet: Fleet, name: str) -> WaveStatus:
    if not (found := next((wave for wave in fleet.status.waves if wave.name == name), None)):
        raise BadInput(f'it has no wave "{name}"')
    return found


def _described(revision: FleetRevision) -> str:
    contents = ", ".join(contents_of(revision))
    return f"revision {revision.number}" + (f" ({contents})" if contents else "")
