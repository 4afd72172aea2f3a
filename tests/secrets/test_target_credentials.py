"""Tests that a job outlasts the credentials of its Target, and stays on its cluster."""

from dataclasses import dataclass, replace

import pytest

from landscaper.api import names
from landscaper.api.builtin import NAMESPACE, SERVICE_ACCOUNT
from landscaper.api.meta.base import Key
from landscaper.formats import yaml
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client, path_of
from landscaper.kube.credentials import fixed
from landscaper.kube.targets import Clusters, Target
from tests.builders import (
    admin_account,
    blueprint,
    chart,
    config_map,
    gate,
    installation,
    item,
    job,
    secret,
    target,
    typed_item,
    unplaced,
)
from tests.production.proxy import Proxy, proxy_for
from tests.tenant import Tenant


@dataclass
class Credentials:
    """Those of the Target "rotating", which reaches the cluster through a proxy that can end its watches."""

    tenant: Tenant
    proxy: Proxy
    token: str = ""

    async def rotate(self, kubeconfig=None, server=None):
        tenant, old = self.tenant, self.token
        path = path_of(SERVICE_ACCOUNT, Key(tenant.namespace, "robot")) + "/token"
        self.token = (await tenant.client.request("POST", path, {"spec": {}}))["status"]["token"]
        own = yaml.load(tenant.plane.kubeconfig.read_text())
        own["clusters"][0]["cluster"]["server"] = server or self.proxy.url
        own["users"][0]["user"] = {"token": self.token}
        await tenant.put(secret("rotating", kubeconfig=kubeconfig or yaml.dump(own)))
        self.proxy.revoked.add(f"Bearer {old}")
        self.proxy.cut_watches()


@pytest.fixture
async def credentials(tenant):
    reference = {"name": "rotating", "key": "kubeconfig"}
    await tenant.put(*admin_account(tenant.namespace, "robot"), target("rotating", secretRef=reference))
    async with proxy_for(tenant.plane) as proxy:
        made = Credentials(tenant, proxy)
        await made.rotate()
        yield made


async def test_a_hook_a_readiness_wait_drift_repair_and_a_deletion_go_on_with_a_new_token(
    tenant, credentials
):
    hook = unplaced(job("migrate", simulate="hang"))
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    helm = typed_item("helm", source={"path": "chart"}, **gate("gate"))
    helm["config"] |= {"name": "app", "namespace": "{{ installation.namespace }}"}
    files = {"chart": chart(hook=hook, it=unplaced(config_map("it", v="wanted")))}
    await tenant.put(installation("app", blueprint(helm, files=files), target="rotating"))

    await tenant.says("app", "migrate")
    started = await tenant.until("Job", "migrate", lambda obj: obj and obj["status"].get("active"))
    await credentials.rotate()
    (pod,) = await tenant.all("Pod")
    await tenant.annotate(pod["metadata"]["name"], f"{names.GROUP}/simulate", None, "Pod")

    await tenant.says("app", "gate")
    await credentials.rotate()
    await tenant.put(config_map("gate"))
    await tenant.succeeded("app")
    assert await tenant.uid("Job", "migrate") == started["metadata"]["uid"]

    await credentials.rotate()
    await tenant.patch("ConfigMap", "it", {"data": {"v": "edited"}})
    await tenant.holds("it", v="wanted")

    await tenant.patch("ConfigMap", "it", {"metadata": {"finalizers": ["example.com/hold"]}})
    await tenant.delete("app")
    await tenant.says("app", "example.com/hold")
    # The same cluster may also be reached at a new address.
    await credentials.rotate(server=tenant.client.connection.server)
    await tenant.patch("ConfigMap", "it", {"metadata": {"finalizers": None}})
    await tenant.gone("app")


async def test_a_wait_does_not_go_on_in_another_cluster(tenant, remote, credentials):
    await remote.put(config_map("gate"))
    files = blueprint(item("main", config_map("it"), **gate("gate")))
    await tenant.put(installation("app", files, target="rotating"))
    await tenant.says("app", "gate")
    await credentials.rotate(remote.plane.kubeconfig.read_text())
    await tenant.says("app", 'the Target "rotating" now points at another cluster')
    assert not await remote.get("ConfigMap", "it")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert await remote.get("ConfigMap", "it")


@pytest.mark.parametrize("kind", ["selfConfig", "oidcConfig"])
async def test_a_service_accounts_token_is_renewed_once_it_is_refused(tenant, credentials, kind):
    proxy, admin = credentials.proxy, tenant.client.connection
    config = {"serviceAccount": {"name": "robot"}, "audience": ["https://kubernetes.default.svc"]}
    config |= {"server": proxy.url, "caData": admin.cluster_fields["certificate-authority-data"]}
    async with Client(
        replace(admin.with_token(fixed(f"Bearer {credentials.token}")), server=proxy.url)
    ) as own:
        clusters = Clusters(own, HostPolicy())
        async with clusters.connected(Target("it", tenant.namespace, "", {kind: config})) as client:
            proxy.revoked.add(first := await client.connection.authorize(False))
            assert await client.get(NAMESPACE, Key("", "default"))
            assert await client.connection.authorize(False) != first
        await clusters.close()
