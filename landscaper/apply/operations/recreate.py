"""Decides whether an object whose update was refused may be deleted and created again."""

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Desired
from landscaper.apply.model.marks import RECREATE, has_mark
from landscaper.apply.model.options import ApplyOptions
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.protection import Protection, Verdict, require_approval
from landscaper.formats.diff import differences
from landscaper.formats.errors import BadInput, listed_briefly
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
        each.path.removeprefix(".") for each in differences(live, desired.body) if each.after is not None
    ]
    mutable = [f"spec.{path}" for path in _MUTABLE.get(desired.kind.name, ())]
    changed = [path for path in changed if not any(_is_within(path, each) for each in mutable)]
    named = {cause.field for cause in error.causes if cause.immutable}
    return sorted(
        {path for field in named for path in [p for p in changed if _is_within(p, field)] or [field]}
    )


def _is_within(path: str, field: str) -> bool:
    return path == field or path.startswith((f"{field}.", f"{field}["))
