"""Guards the volume claims that a StatefulSet with `whenScaled: Delete` loses with its replicas."""

from contextlib import suppress

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Desired
from landscaper.apply.operations.contents import Contents, claims_of, deletes_claims
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.protection import Protection, Verdict, briefly, require_approval
from landscaper.apply.operations.update import Updater
from landscaper.formats.errors import BadInput
from landscaper.formats.values import merged
from landscaper.kube.errors import Invalid


async def guard_scale_down(context: Context, updater: Updater, desired: Desired, live: Json) -> None:
    """Waits for approval if the update would delete claims. Raises BadInput if one of them is kept."""
    if not deletes_claims(desired.kind, desired.body, "whenScaled"):
        return
    before = _ordinals(live)
    after = _ordinals(await _updated(updater, desired, live))
    if not before or after is None or (before[0] in after and before[-1] in after):
        return
    identity, claims = desired.entry.identity, await claims_of(context.client, live)
    lost = {
        claim: obj
        for claim, obj in claims.objects.items()
        if (ordinal := int(claim.name.rpartition("-")[2])) in before and ordinal not in after
    }
    if reason := await Protection(context).kept_among(Contents(lost)):
        raise BadInput(f"{identity} cannot be scaled down: {reason}. Set `whenScaled: Retain`")
    if lost or not claims.complete:
        note = f"Its retention policy would delete: {briefly(sorted(lost)) or 'claims that cannot be listed'}"
        await require_approval(context, [Verdict(identity, needs_approval=True)], "scaling down", note)


async def _updated(updater: Updater, desired: Desired, live: Json) -> Json:
    """Only a dry run shows the default that takes the place of a dropped `replicas`."""
    with suppress(Invalid):
        return await updater.dry_run().update(desired, live)
    return merged(live, updater.wanted_of(desired, live))


def _ordinals(stateful_set: Json) -> range | None:
    """Returns the numbers of the pods, or None if they are malformed or not known yet."""
    spec = stateful_set["spec"]
    try:
        start = (spec.get("ordinals") or {}).get("start", 0)
        return range(start, start + spec.get("replicas", 1))
    except (AttributeError, TypeError):
        return None
