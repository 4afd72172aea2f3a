"""Guards the two updates that can destroy data.

An object whose update was refused may be deleted and created again. And a StatefulSet with `whenScaled:
Delete` loses volume claims with its replicas.
"""

from contextlib import suppress

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Desired
from landscaper.apply.model.marks import RECREATE, has_mark
from landscaper.apply.model.options import ApplyOptions
from landscaper.apply.operations.contents import Contents, claims_of, deletes_claims
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.protection import Protection, Verdict, briefly, require_approval
from landscaper.apply.operations.update import Updater
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.base.values import merged
from landscaper.formats.diff import differences
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Invalid

_ADVICE = "Set `recreate: true` to have it deleted and created again"
# For these kinds the API server names the whole spec as immutable, although these parts of it may change.
_MUTABLE = {
    "PersistentVolumeClaim": ("resources.requests", "volumeAttributesClassName"),
    "StatefulSet": (
        *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
        *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
    ),
}


def changes_immutable_field(error: Invalid) -> bool:
    return any(cause.immutable for cause in error.causes)


def may_recreate(options: ApplyOptions, desired: Desired, live: Json) -> bool:
    return options.recreate or has_mark(RECREATE, desired.body, live)


async def raise_unless_recreatable(client: Client, allowed: bool, desired: Desired, error: Invalid) -> None:
    """Returns only if recreating the object resolves `error`, and that is `allowed`.

    The update must have been refused for an immutable field, and a dry run must show that the new object
    can be created. If only `recreate: true` is missing, the error that is raised says so.
    """
    if not changes_immutable_field(error):
        raise error
    try:
        await client.dry_run().create(desired.kind, desired.body)
    except ApiError as create_error:
        # Validation and admission come before the check for an existing name, so AlreadyExists is a pass.
        if create_error.reason != "AlreadyExists":
            refused = isinstance(create_error, Invalid) or create_error.status == 403
            raise (error if refused and not allowed else create_error) from None
    if not allowed:
        raise error.with_message(f"{error}\n{_ADVICE}") from None


async def guard_recreate(context: Context, desired: Desired, live: Json, error: Invalid) -> None:
    """Raises BadInput if the object must be kept, and waits for approval if deleting it destroys data."""
    verdict = await raise_if_kept(context, desired, live, error)
    why = f"The replacement is forced by: {listed_briefly(_forcing_fields(desired, live, error))}"
    await require_approval(context, [verdict], "replacing", why)


async def raise_if_kept(context: Context, desired: Desired, live: Json, error: Invalid) -> Verdict:
    verdict = await Protection(context).verdict(context.client, desired.kind, live, comes_back=True)
    if verdict.stays_because:
        forced_by = listed_briefly(_forcing_fields(desired, live, error))
        raise BadInput(
            f"{verdict.identity} would have to be recreated for the change to {forced_by}, "
            f"but {verdict.stays_because}. Undo the change, or delete the object yourself"
        )
    return verdict


def _forcing_fields(desired: Desired, live: Json, error: Invalid) -> list[str]:
    """Returns the paths of the changed immutable fields. Their values are left out, as they may be secret."""
    changed = [
        change.path.removeprefix(".")
        for change in differences(live, desired.body)
        if change.after is not None
    ]
    mutable = [f"spec.{path}" for path in _MUTABLE.get(desired.kind.name, ())]
    changed = [path for path in changed if not any(_is_within(path, field) for field in mutable)]
    named = {cause.field for cause in error.causes if cause.immutable}
    return sorted(
        {path for field in named for path in [p for p in changed if _is_within(p, field)] or [field]}
    )


def _is_within(path: str, field: str) -> bool:
    return path == field or path.startswith((f"{field}.", f"{field}["))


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
