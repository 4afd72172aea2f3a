"""Decides whether an object whose update was refused may be deleted and created again."""

from landscaper.apply.model.desired import Desired
from landscaper.apply.model.options import ApplyOptions
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Invalid

_ADVICE = "Set `recreate: true` to have it deleted and created again"


def changes_immutable_field(error: Invalid) -> bool:
    return any(cause.immutable for cause in error.causes)


async def raise_unless_recreatable(
    client: Client, options: ApplyOptions, desired: Desired, error: Invalid
) -> None:
    """Returns only if recreating the object resolves `error`, and the item allows that.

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
            raise (error if refused and not options.recreate else create_error) from None
    if not options.recreate:
        raise error.with_message(f"{error}\n{_ADVICE}") from None
