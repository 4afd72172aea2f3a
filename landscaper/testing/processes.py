"""Runs Landscaper's processes in a test."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from landscaper.sandbox.components import component
from landscaper.sandbox.control_plane import ControlPlane


@asynccontextmanager
async def running(
    plane: ControlPlane, *arguments: str, environment: Mapping[str, str] = {}
) -> AsyncIterator[None]:
    """Keeps `landscaper ARGUMENTS` running, such as ("deployer", "dns") or ("controller",).

    Its log is in `plane.folder / "logs"`.
    """
    process = component(plane, *arguments, environment=environment)
    await process.start()
    try:
        yield
    finally:
        await process.stop()
