"""Says which revisions a wave may be sent, and how a person asks for one. It reads only the Fleet.

A promotion is an approval that the person makes up: its ID names the wave and the revision. It travels in the
same annotations, so the same rights apply, and the API server vouches for the user's name.
"""

import re
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetStatus, KeptRevision, WaveStatus
from landscaper.api.meta.approval import Approval
from landscaper.base.advice import command
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, suggestion

_ID = re.compile(r"promote/([^/]+)/([0-9]{1,9})/(\w+)/\w+(/now)?")


class PromotionRequest(NamedTuple):
    approval: Approval
    wave: str
    number: int
    revision_id: str
    ignore_windows: bool


def promotion(fleet: Fleet, wave: str, revision: KeptRevision, ignore_windows: bool = False) -> Approval:
    """Returns the approval whose `annotations` make the controller send the revision to the wave."""
    # With this, an annotation that was left in a file is known to have been used.
    once = digest(fleet.metadata.resource_version, 6)
    given = f"promote/{wave}/{revision.number}/{revision.id}/{once}" + ("/now" if ignore_windows else "")
    return _approval(given, wave, revision.number, ignore_windows)


def requested_promotion(fleet: Fleet) -> PromotionRequest | None:
    if not (found := _ID.fullmatch(fleet.metadata.annotations.get(names.APPROVE, ""))):
        return None
    wave, number, ignores = found[1], int(found[2]), bool(found[4])
    return PromotionRequest(_approval(found[0], wave, number, ignores), wave, number, found[3], ignores)


def _approval(given: str, wave: str, number: int, ignore_windows: bool) -> Approval:
    summary = f'promotion of revision {number} to wave "{wave}"'
    summary += ", overriding its windows" if ignore_windows else ""
    return Approval(id=given, reason="Wave", summary=summary)


def promotable(fleet: Fleet, name: str, number: int | None = None) -> KeptRevision:
    """Returns the revision to send, by default the newest that can be. Raises BadInput with the reason."""
    status = fleet.status
    if fleet.spec.revision:
        unpin = command(fleet.key.namespace, "rollback", fleet.argument, "--unpin")
        raise BadInput(f"it is pinned; first run: {unpin}")
    if not (wave := next((wave for wave in status.waves if wave.name == name), None)):
        raise BadInput(f'it has no wave "{name}"{suggestion(name, (wave.name for wave in status.waves))}')
    if not wave.members:
        raise BadInput(f'the wave "{name}" has no members')
    if number and number < wave.revision:
        back = command(fleet.key.namespace, "rollback", fleet.argument, "--to", number)
        is_kept = any(revision.number == number for revision in status.history)
        advice = f"; to take all waves back, run {back}" if is_kept else ""
        raise BadInput(f'the wave "{name}" has the later revision {wave.revision}{advice}')
    kept = [revision for revision in status.revisions if revision.number >= wave.revision]
    wanted = [revision for revision in kept if number in (None, revision.number)]
    if not wanted:
        known = ", ".join(str(revision.number) for revision in kept) or "none"
        raise BadInput(f'it keeps no revision {number or "yet"}; those for the wave "{name}" are: {known}')
    for revision in reversed(wanted):
        if not obstacle(status, wave, revision):
            return revision
    raise BadInput(f"revision {wanted[-1].number} {obstacle(status, wave, wanted[-1])}")


def obstacle(status: FleetStatus, wave: WaveStatus, revision: KeptRevision) -> str:
    """Returns why the wave cannot be sent the revision, as the end of a sentence, or nothing if it can."""
    if revision.failure:
        return f"was rolled back after this failure: {revision.failure}"
    for earlier in status.waves[: status.waves.index(wave)]:
        stage = revision.stage(earlier.name)
        is_done = earlier.revision == revision.number and earlier.state == "Done"
        if earlier.members and not is_done and not (stage and stage.passed):
            return f'has not passed the wave "{earlier.name}"'
    return ""
