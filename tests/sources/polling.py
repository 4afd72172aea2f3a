"""Has a Source polled, and waits for the result."""

from landscaper.api import names


async def poll(tenant, name="platform"):
    await tenant.annotate(name, names.OPERATION, "reconcile", "Source")
    return await tenant.until(
        "Source", name, lambda obj: names.OPERATION not in obj["metadata"].get("annotations", {})
    )
