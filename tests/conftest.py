"""Fixtures that start the control planes and give each test its own namespace."""

import itertools
import json
import os
from pathlib import Path

import pytest

from landscaper.deployer.loading import installed_deployers
from landscaper.runtime.collector import collect_rarely
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from tests import builders
from tests.in_memory import InMemoryTenant
from tests.launcher import forking
from tests.tenant import GO_SETTINGS, Tenant

pytest_plugins = [
    "landscaper.testing.fixtures",
    "tests.remotes",
    "tests.scheduling",
    "tests.servers",
    "tests.openid",
]

_numbers = itertools.count(1)
# No test needs what these flags turn off, and all of it costs CPU time even in an idle control plane.
_UNUSED_CONTROLLERS = (
    *("node-lifecycle", "taint-eviction", "ttl", "resourceclaim", "ephemeral-volume"),
    *("persistentvolume-binder", "persistentvolume-attach-detach", "persistentvolume-expander"),
    *("certificatesigningrequest-approving", "certificatesigningrequest-cleaner"),
)
_LEAN = {
    "etcd": {"backend-batch-interval": "2s"},
    "kube-apiserver": {
        "enable-priority-and-fairness": "false",
        "etcd-count-metric-poll-period": 0,
        "etcd-db-metric-poll-interval": 0,
        "feature-gates": "SizeBasedListCostEstimate=false,APIServerIdentity=false",
    },
    "kube-controller-manager": {
        "controllers": ",".join(["*", *(f"-{name}-controller" for name in _UNUSED_CONTROLLERS)])
    },
}


def pytest_configure():
    # Control planes that are thrown away need no durability.
    for name, value in (GO_SETTINGS | {"ETCD_UNSAFE_NO_FSYNC": "true"}).items():
        os.environ.setdefault(name, value)
    collect_rarely()


@pytest.fixture(scope="session", autouse=True)
def _quick_starts():
    with forking():
        yield


@pytest.fixture(scope="session")
def new_plane(tmp_path_factory):
    """`async with new_plane() as plane` runs a control plane. It takes the options of `control_plane`."""

    def start(api_flags=(), **options):
        overrides = _LEAN | {"kube-apiserver": _LEAN["kube-apiserver"] | dict(api_flags)}
        return control_plane(tmp_path_factory.mktemp("plane"), overrides=overrides, **options)

    return start


@pytest.fixture(scope="session")
async def plane(new_plane):
    """The management cluster, with the controller and the deployers as processes."""
    async with new_plane() as started:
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
async def remote_plane(new_plane):
    """A second cluster, in which nothing of Landscaper runs."""
    async with new_plane(with_crds=False) as started:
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
async def in_memory():
    """Like `tenant`, but on a cluster in memory."""
    fresh = InMemoryTenant()
    await fresh.put(builders.target("cluster", {"kubeconfig": "unused"}))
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
