"""Tests of the kubeconfigs and tokens that templates and Targets can request."""

import base64
import json

from aiohttp import web

from landscaper.api import names
from landscaper.formats import yaml
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client
from landscaper.kube.tenant_kubeconfig import tenant_connection
from tests.builders import blueprint, installation, kube, relay, target
from tests.remotes import serving


def exporting(action, **wired):
    execution = {"type": "GoTemplate", "template": f"exports:\n  out: {{{{ {action} | toJson }}}}"}
    return installation(
        "app",
        blueprint(exportExecutions=[execution], exportPorts=[{"name": "out"}]),
        exports={"out": "out"},
        **wired,
    )


async def sealed_export(tenant):
    stored = await tenant.get("DataObject", "out")
    assert "data" not in stored
    return json.loads(base64.b64decode((await tenant.data(stored["secretRef"]["name"], "Secret"))["value"]))


async def test_a_service_account_kubeconfig_works_and_is_sensitive(tenant, remote):
    await tenant.put(
        exporting(
            (
                f'getServiceAccountKubeconfigWithExpirationTimestamp "robot" "{remote.namespace}" 3600 '
                ".imports.cluster"
            ),
            target="remote",
        )
    )
    await tenant.fails("app", 'serviceaccounts "robot" not found')
    await remote.put(kube("v1", "ServiceAccount", "robot"))
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")
    minted = await sealed_export(tenant)
    assert minted.keys() == {"kubeconfig", "expirationTimestamp", "expirationTimestampReadable"}
    async with Client(
        tenant_connection(base64.b64decode(minted["kubeconfig"]).decode(), HostPolicy())
    ) as client:
        review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"]["userInfo"]["username"] == f"system:serviceaccount:{remote.namespace}:robot"


async def test_a_kubeconfig_minted_for_an_item_seals_it(tenant):
    await tenant.put(kube("v1", "ServiceAccount", "robot"))
    action = f'getServiceAccountKubeconfig("robot", "{tenant.namespace}", 3600, imports.cluster)'
    items = {
        "deployItems": [
            {"name": "main", "type": f"{names.GROUP}/mock", "config": {"export": {"k": f"(( {action} ))"}}}
        ]
    }
    await tenant.deploy(
        installation("app", blueprint(deployExecutions=[{"type": "Spiff", "template": items}]))
    )
    assert "config" not in (await tenant.get("DeployItem", "app/main"))["spec"]


async def test_an_oidc_kubeconfig_has_the_cluster_and_none_of_its_credentials(tenant):
    await tenant.deploy(exporting('getOidcKubeconfig "https://issuer.test" "client" .imports.cluster'))
    kubeconfig = yaml.load(base64.b64decode(await sealed_export(tenant)).decode())
    assert kubeconfig["clusters"][0]["cluster"]["server"] == tenant.client.connection.server
    assert list(kubeconfig["users"][0]["user"]) == ["exec"]
    assert "--oidc-client-id=client" in kubeconfig["users"][0]["user"]["exec"]["args"]


async def test_a_shoots_kubeconfig_is_asked_of_gardeners_api(tenant):
    """Gardener's API server is not among the programs that tests can run, so a mock answers."""
    asked = []

    async def garden(request):
        asked.append((request.path, (await request.json())["spec"]))
        return web.json_response(
            {"status": {"kubeconfig": "a2V5", "expirationTimestamp": "2027-01-01T00:00:00Z"}}
        )

    async with serving(garden) as port:
        kubeconfig = {
            "contexts": [{"name": "c"}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        }
        await tenant.deploy(
            target("garden", kubeconfig),
            exporting('getShootAdminKubeconfig "shoot" "garden-x" 600 .imports.cluster', target="garden"),
        )
    assert asked == [
        (
            "/apis/core.gardener.cloud/v1beta1/namespaces/garden-x/shoots/shoot/adminkubeconfig",
            {"expirationSeconds": 600},
        )
    ]
    assert await sealed_export(tenant) == "a2V5"


async def test_an_oidc_target_presents_a_token_for_its_audience(tenant):
    """The management cluster is its own trusting target here: it accepts its own audience and no other."""

    def oidc(audience):
        cluster = yaml.load(tenant.plane.kubeconfig.read_text())["clusters"][0]["cluster"]
        config = {
            "server": cluster["server"],
            "caData": cluster["certificate-authority-data"],
            "serviceAccount": {"name": "robot"},
        }
        return target("oidc", {"oidcConfig": config | {"audience": [audience]}})

    await tenant.put(kube("v1", "ServiceAccount", "robot"))
    await tenant.kubectl(
        "create",
        "rolebinding",
        "all",
        "--clusterrole=cluster-admin",
        f"--serviceaccount={tenant.namespace}:robot",
    )
    await tenant.put(oidc("somebody-else"), installation("app", relay("app"), target="oidc"))
    await tenant.says("app", "Unauthorized")
    await tenant.put(oidc("https://kubernetes.default.svc"))
    await tenant.succeeded("app")


async def test_go_deployers_find_a_default_context_and_their_crds(tenant):
    assert await tenant.get("Context", "default") is None
    await tenant.put(installation("app", relay("app")))
    await tenant.until("Context", "default")
    assert (await tenant.kubectl("get", "syncobjects,criticalproblems")).status == 0


async def test_a_targets_secret_may_be_read_whole_and_state_works_in_go(tenant):
    text = (
        f"state: {{{{ if .state }}}}{{{{ add .state 1 }}}}{{{{ else }}}}1{{{{ end }}}}\ndeployItems:\n"
        f"- name: main\n  type: {names.GROUP}/kubernetes-manifest\n"
    )
    text += (
        f"  target: {{name: whole}}\n  labels: {{l: v}}\n  config:\n    namespace: {tenant.namespace}\n"
        "    manifests:\n"
    )
    text += (
        "    - manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: it}, data: {runs: '{{ .state "
        "}}'}}"
    )
    app = installation("app", blueprint(deployExecutions=[{"type": "GoTemplate", "template": text}]))
    app["metadata"]["annotations"] = {f"{names.GROUP}/reconcile-if-changed": "true"}
    whole = kube("v1", "Secret", "whole", stringData={"kubeconfig": tenant.plane.kubeconfig.read_text()})
    await tenant.deploy(whole, target("whole", secretRef={"name": "whole"}), app)
    for _ in range(2):
        await tenant.annotate("app", names.OPERATION, "reconcile")
        await tenant.succeeded("app")
    assert await tenant.data("it") == {"runs": "2"}
    assert (await tenant.get("DeployItem", "app/main"))["metadata"]["labels"]["l"] == "v"
