"""Fixtures that start the control planes and give each test its own namespace."""

import itertools
import json
import os
from pathlib import Path

import pytest

from landscaper.runtime.collector import collect_rarely
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.sdk.deployer import installed_deployers
from tests import builders
from tests.launcher import forking
from tests.tenant import Tenant

pytest_plugins = ["landscaper.testing.fixtures", "tests.remotes"]

_numbers = itertools.count(1)
# A restart works through all that earlier tests have left, and long tests must not be left for the end.
_FIRST = (
    *("test_operations", "test_rollback", "test_drift", "test_modules", "test_sources", "test_terraform"),
    *("fleets", "flux", "production", "docs", "promises", "cli", "cluster"),
)


def pytest_configure():
    # Control planes that are thrown away can spend memory and durability on speed. They share the cores.
    settings = {"GOGC": "400", "GOMEMLIMIT": "1GiB", "GOMAXPROCS": "1", "ETCD_UNSAFE_NO_FSYNC": "true"}
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    collect_rarely()


def pytest_collection_modifyitems(items):
    def rank(item):
        own = item.path.stem, item.path.parent.name
        return next((index for index, name in enumerate(_FIRST) if name in own), len(_FIRST))

    items.sort(key=rank)


@pytest.fixture(scope="session", autouse=True)
def _quick_starts():
    with forking():
        yield


@pytest.fixture(scope="session")
async def plane(tmp_path_factory):
    """The management cluster, with the controller and the deployers as processes."""
    async with control_plane(tmp_path_factory.mktemp("management")) as started:
        async with components(started, installed_deployers(), "--lease-duration=2m"):
            yield started
        logs = (
            process.log
            for name, process in started.processes.items()
            if name.startswith(("controller", "deployer"))
        )
        crashes = [line for log in logs for line in log.read_text().splitlines() if "Traceback" in line]
        assert not crashes, json.dumps(crashes[:3], indent=1).replace("\\\\n", "\n")


@pytest.fixture(scope="session")
async def remote_plane(tmp_path_factory):
    """A second cluster, in which nothing of Landscaper runs."""
    async with control_plane(tmp_path_factory.mktemp("remote"), with_crds=False) as started:
        yield started


async def _tenant_on(plane, namespace):
    tenant = Tenant(plane, namespace)
    await tenant.put(builders.kube("v1", "Namespace", namespace))
    return tenant


@pytest.fixture
async def tenant(plane):
    """A fresh namespace with the Target "cluster", which points at the management cluster itself."""
    fresh = await _tenant_on(plane, f"tenant-{next(_numbers)}")
    await fresh.put(builders.target("cluster", {"kubeconfig": plane.kubeconfig.read_text()}))
    return fresh


@pytest.fixture
async def remote(tenant, remote_plane):
    """The namespace of the same name in the second cluster. The tenant reaches it as the Target "remote"."""
    await tenant.put(
        builders.secret("remote", kubeconfig=remote_plane.kubeconfig.read_text()),
        builders.target("remote", secretRef={"name": "remote", "key": "kubeconfig"}),
    )
    return await _tenant_on(remote_plane, tenant.namespace)


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("LANDSCAPER_CORPUS"):
        pytest.skip("LANDSCAPER_CORPUS names no folder with other projects' files")
    return Path(os.environ["LANDSCAPER_CORPUS"])
