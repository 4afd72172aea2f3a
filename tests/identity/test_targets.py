"""Tests Targets on EKS, GKE and AKS, against an API server that has each token checked."""

import asyncio
import time
from contextlib import aclosing

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.api.builtin import ConfigMap
from landscaper.api.kinds.identity import Identity
from landscaper.base.errors import BadInput, NotYet
from landscaper.formats.hosts import HostPolicy
from landscaper.identity import aws, gcp
from landscaper.identity.accounts import Identities
from landscaper.identity.clusters import clusters_with
from landscaper.identity.errors import CloudUnavailable
from landscaper.kube.errors import ApiError, Invalid, Unreachable
from landscaper.kube.targets import Target
from tests.builders import blueprint, config_map, installation, item, target
from tests.identity.clouds import CLOUDS, GKE_CLUSTER, service_account, sts_error
from tests.tenant import PATIENCE

_WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def app(name="app", **data):
    return installation(name, blueprint(item("main", config_map(name, **data))))


def described(tenant, identity, config=None):
    parsed = identity and Identity.model_validate(identity)
    return Target("prod", tenant.namespace, names.KUBERNETES_CLUSTER, config, identity=parsed)


@pytest.fixture
async def clusters(identities):
    pool = clusters_with(identities, HostPolicy())
    yield pool
    await pool.close()


async def user_of(clusters, wanted):
    async with clusters.connected(wanted) as client:
        return (await client.request("POST", _WHO, {}))["status"]["userInfo"]["username"]


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_a_target_with_only_an_identity_deploys_and_uninstalls(tenant, clouds, cloud):
    await tenant.put(target("cluster", identity=await clouds.identity(tenant, cloud)))
    await tenant.deploy(app(colour="blue"))
    assert await tenant.data("app") == {"colour": "blue"}
    await tenant.uninstall("app")
    assert not await tenant.get("ConfigMap", "app")
    assert set(clouds.exchanges_of(tenant).values()) == {1}


async def test_200_items_with_one_identity_cause_one_exchange(tenant, clouds):
    await tenant.put(target("cluster", identity=await clouds.identity(tenant, "aws")))
    items = (item(f"item-{number}", config_map(f"map-{number}")) for number in range(200))
    await tenant.deploy(installation("app", blueprint(*items)))
    assert len(await tenant.all("DeployItem")) == 200
    assert clouds.exchanges_of(tenant) == {"aws": 1}
    # The processes live on, and would keep watching 200 items.
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await tenant.delete("app")


async def test_a_job_waits_for_consent_and_a_withdrawal_shows_in_the_health(tenant, clouds):
    identity = await clouds.identity(tenant, "gcp")
    await tenant.put(service_account("deploy", consents=False), target("cluster", identity=identity), app())
    await tenant.fails(
        "app", f"-n {tenant.namespace} annotate serviceaccount deploy {names.ALLOW_IDENTITY}=true"
    )
    assert not clouds.exchanges_of(tenant)
    await tenant.put(service_account("deploy"))
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")
    await tenant.put(service_account("deploy", consents=False))
    await tenant.says("app", "does not allow its use as an identity")
    await tenant.put(service_account("deploy"))
    await tenant.uninstall("app")


@pytest.mark.parametrize("sensitive", [False, True])
async def test_an_exported_target_keeps_its_identity(in_memory, sensitive):
    identity = {"serviceAccount": "deploy", "gcp": {"provider": GKE_CLUSTER, "cluster": GKE_CLUSTER}}
    port = {"name": "made", "type": "target", "targetType": "kubernetes-cluster", "sensitive": sensitive}
    made = {"made": {"type": names.KUBERNETES_CLUSTER, "identity": identity}}
    maker = installation("maker", blueprint(exports=made, exportPorts=[port]))
    maker["spec"]["exports"] = {"targets": [{"name": "made", "target": "made"}]}
    shown = config_map("seen", account="{{ imports.cluster.spec.identity.serviceAccount }}")
    await in_memory.deploy(maker, installation("user", blueprint(item("main", shown)), target="made"))
    assert (await in_memory.get("Target", "made"))["spec"]["identity"] == identity
    assert await in_memory.data("seen") == {"account": "deploy"}


async def test_an_open_client_goes_on_past_the_expiry_of_its_first_credentials(tenant, clouds, clusters):
    clouds.lifetime = 3

    async def outlast(cloud):
        wanted = described(tenant, await clouds.identity(tenant, cloud, cloud))
        async with clusters.connected(wanted) as client:
            first, expired = await client.connection.authorize(False), time.time() + clouds.lifetime
            await asyncio.sleep(expired - time.time())
            assert await client.connection.authorize(False) != first
            user = (await client.request("POST", _WHO, {}))["status"]["userInfo"]["username"]
            assert user == f"{cloud}:system:serviceaccount:{tenant.namespace}:{cloud}"

    await asyncio.gather(*map(outlast, CLOUDS))


@pytest.mark.parametrize(
    ("cloud", "step", "setting"),
    [
        ("aws", "cannot assume the role .* 403 AccessDenied Not authorized", "trust policy"),
        ("gcp", "cannot exchange a token at the provider .* 400 unauthorized_client", "attribute condition"),
        ("azure", "cannot sign in to Entra ID .* 401 invalid_client AADSTS700213", "federated credential"),
    ],
)
async def test_another_namespace_gets_nothing_from_the_cache(
    tenant, new_tenant, clouds, clusters, cloud, step, setting
):
    identity, other = await clouds.identity(tenant, cloud), await new_tenant()
    await other.put(service_account("deploy"))
    assert tenant.namespace in await user_of(clusters, described(tenant, identity))
    with pytest.raises(NotYet, match=f'{step}.*{setting}.*"system:serviceaccount:{other.namespace}:deploy"'):
        await user_of(clusters, described(other, identity))


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_a_withdrawal_ends_open_watches_and_cached_credentials(tenant, clouds, clusters, is_deleted):
    wanted = described(tenant, await clouds.identity(tenant, "azure"))
    version = (await tenant.put(config_map("first")))["metadata"]["resourceVersion"]
    await tenant.put(config_map("second"))
    async with clusters.connected(wanted) as client, asyncio.timeout(PATIENCE):
        async with aclosing(client.watch(ConfigMap.kind, tenant.namespace, {}, version, 3600)) as events:
            await anext(events)
            if is_deleted:
                await tenant.delete("deploy", "ServiceAccount")
            else:
                await tenant.put(service_account("deploy", consents=False))
            with pytest.raises(Unreachable):
                _ = [event async for event in events]
        with pytest.raises(ApiError, match="does not exist" if is_deleted else "does not allow"):
            await client.list_all(ConfigMap.kind, tenant.namespace)


async def test_our_own_service_accounts_are_no_identities(tenant, clouds, clusters):
    identity, account = (
        await clouds.identity(tenant, "aws", "landscaper-own"),
        service_account("landscaper-own"),
    )
    account["metadata"]["labels"] = {"app.kubernetes.io/name": "landscaper"}
    await tenant.put(account)
    with pytest.raises(BadInput, match="is Landscaper's own"):
        await user_of(clusters, described(tenant, identity))


async def test_a_given_address_needs_no_lookup_and_must_be_the_clouds(tenant, clouds, clusters):
    identity, lookups = await clouds.identity(tenant, "gcp"), clouds.calls["gcp-container"]
    elsewhere = clouds.cluster["server"].replace("127.0.0.1", "localhost")
    for config, cause in (
        (clouds.cluster | {"server": elsewhere}, 'a token of gcp is not sent to "localhost"'),
        (clouds.cluster | {"server": clouds.url}, "starts with https://"),
        (clouds.cluster | {"proxy-url": clouds.url}, "can only be `server` and `caData`"),
    ):
        with pytest.raises(BadInput, match=cause):
            await user_of(clusters, described(tenant, identity, config))
    assert not clouds.exchanges_of(tenant)
    assert tenant.namespace in await user_of(clusters, described(tenant, identity, clouds.cluster))
    assert clouds.calls["gcp-container"] == lookups


async def test_oidc_config_gets_a_token_that_a_cloud_would_take_only_with_consent(tenant, clouds, clusters):
    config = clouds.cluster | {"serviceAccount": {"name": "deploy"}, "audience": ["cluster", aws.AUDIENCE]}
    account = service_account("deploy")
    account["metadata"]["finalizers"] = ["example.com/keep"]
    await tenant.put(account)
    async with clusters.connected(described(tenant, None, {"oidcConfig": config})) as client:
        token = (await client.connection.authorize(False)).removeprefix("Bearer ")
        assert (
            await clouds.subject_of(token, aws.AUDIENCE) == f"system:serviceaccount:{tenant.namespace}:deploy"
        )
        await tenant.kubectl("delete", "serviceaccount", "deploy", "--wait=false")
        async with asyncio.timeout(PATIENCE):
            await client.connection.withdrawn()
        with pytest.raises(ApiError, match=r"a cloud's audience, but .* does not exist"):
            await client.connection.authorize(False)
    await tenant.kubectl("patch", "serviceaccount", "deploy", "--patch", '{"metadata": {"finalizers": null}}')
    await tenant.put(service_account("silent", consents=False))
    silent = {"oidcConfig": config | {"serviceAccount": {"name": "silent"}}}
    with pytest.raises(ApiError, match=r"a cloud's audience, but .* annotate serviceaccount silent"):
        await user_of(clusters, described(tenant, None, silent))


async def test_google_impersonates_a_service_account_for_a_cluster_on_gke(tenant, clouds, clusters):
    await tenant.put(service_account("deploy"))
    email, subject = "deploy@shop.iam.gserviceaccount.com", f"system:serviceaccount:{tenant.namespace}:deploy"
    clouds.trusted |= {GKE_CLUSTER: subject, email: subject}

    def acting_as(name):
        fields = {"provider": GKE_CLUSTER, "serviceAccountEmail": name, "cluster": GKE_CLUSTER}
        return described(tenant, {"serviceAccount": "deploy", "gcp": fields})

    assert await user_of(clusters, acting_as(email)) == f"gcp:{email}"
    with pytest.raises(NotYet, match=r"cannot impersonate other-.*PERMISSION_DENIED.*workloadIdentityUser"):
        await user_of(clusters, acting_as(f"other-{email}"))


async def test_gke_is_reached_by_its_name_where_that_is_allowed(tenant, clouds, identities):
    async def cluster(*_):
        named = {"dnsEndpointConfig": {"endpoint": "localhost", "allowExternalTraffic": True}}
        return web.json_response({"endpoint": "127.0.0.1", "controlPlaneEndpointsConfig": named})

    clouds.services["gcp-container"] = cluster
    identity = Identity.model_validate(await clouds.identity(tenant, "gcp"))
    account = identities.account(tenant.namespace, "deploy")
    assert await gcp.cluster_address(account, identity.gcp) == ("https://localhost", "")


@pytest.mark.parametrize(
    ("cloud", "right"),
    [("aws", "eks:DescribeCluster"), ("gcp", "clusters.get"), ("azure", "Cluster User Role")],
)
async def test_a_cluster_that_is_not_found_is_named(tenant, clouds, clusters, cloud, right):
    identity = await clouds.identity(tenant, cloud)
    identity[cloud]["cluster"] += "2"
    with pytest.raises(NotYet, match=f"cannot look up the .* cluster .*prod2.* answered 404 .*{right}"):
        await user_of(clusters, described(tenant, identity))


async def test_a_cluster_that_does_not_know_the_role_names_the_access_entry(tenant, clouds, clusters):
    wanted = described(tenant, await clouds.identity(tenant, "aws"))
    clouds.shut_out.add(f"system:serviceaccount:{tenant.namespace}:deploy")
    for _ in range(3):
        with pytest.raises(ApiError, match=r"the cluster refuses the token: .* needs an access entry"):
            await user_of(clusters, wanted)
    assert clouds.exchanges_of(tenant) == {"aws": 1}


@pytest.mark.parametrize(
    ("answer", "error", "text"),
    [
        (lambda token: sts_error(400, "Throttling", "Rate exceeded"), CloudUnavailable, "400 Throttling"),
        (lambda token: web.Response(status=503, text="<!doctype html>"), CloudUnavailable, "answered 503"),
        (lambda token: web.Response(text="<html/>"), CloudUnavailable, "not as documented"),
        (lambda token: web.Response(status=307, headers={"Location": "/review"}), NotYet, "answered 307"),
        (lambda token: sts_error(400, "InvalidIdentityToken", token), NotYet, r"Token \*\*\*;"),
    ],
)
async def test_an_outage_is_told_from_a_refusal(tenant, clouds, clusters, answer, error, text):
    async def sts(request, _):
        return answer((await request.post())["WebIdentityToken"])

    clouds.services["aws-sts"] = sts
    with pytest.raises(error, match=f"cannot assume the role .*{text}"):
        await user_of(clusters, described(tenant, await clouds.identity(tenant, "aws")))


async def test_a_plan_gets_credentials_with_its_dry_run_client(tenant, clouds, identities):
    identity = Identity.model_validate(await clouds.identity(tenant, "gcp"))
    account = Identities(tenant.client.dry_run(), identities.settings).account(tenant.namespace, "deploy")
    assert clouds.valid(await gcp.access_token(account, identity.gcp), "gcp")


async def test_the_api_server_refuses_a_malformed_identity(tenant, clouds):
    one, other = await clouds.identity(tenant, "aws"), await clouds.identity(tenant, "gcp")
    for identity, cause in (
        (one | other, "exactly one of"),
        ({"serviceAccount": "deploy"}, "exactly one of"),
        (one | {"aws": one["aws"] | {"region": "Ireland"}}, "region"),
    ):
        with pytest.raises(Invalid, match=cause):
            await tenant.put(target("cluster", identity=identity))
