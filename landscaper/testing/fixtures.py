"""A pytest plugin. Tests that use it must run in the session's event loop."""

import uuid
from collections.abc import AsyncIterator

import pytest
import pytest_asyncio

from landscaper.api.builtin import NAMESPACE
from landscaper.sandbox import control_plane as sandbox


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def control_plane(tmp_path_factory: pytest.TempPathFactory) -> AsyncIterator[sandbox.ControlPlane]:
    """Runs etcd and an API server on loopback, with Landscaper's CRDs and none of its processes."""
    async with sandbox.control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest_asyncio.fixture(loop_scope="session")
async def namespace(control_plane: sandbox.ControlPlane) -> str:
    """Creates a new namespace on `control_plane`, and returns its name."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    await control_plane.client.create(NAMESPACE, {"metadata": {"name": name}})
    return name
