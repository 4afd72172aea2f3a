"""Tests of the schemas that deployers publish, and of the commands, webhook and jobs that use them."""

import asyncio
import json

import pytest

from landscaper.api import names
from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema, DeployerSchema
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.base.digests import digest
from landscaper.deployer.loading import load_deployer
from landscaper.deployer.schemas import publish_schema
from landscaper.deployer.scope import Scope
from landscaper.kube.errors import Invalid
from landscaper.sandbox.components import component, webhook, write_kubeconfig
from tests.builders import (
    MANIFEST,
    as_file,
    blueprint,
    chart,
    config_map,
    installation,
    item,
    kube,
    ours,
    secret,
    typed_item,
    unplaced,
)
from tests.tenant import PATIENCE, Tenant, landscaper, phase

APROVAL = 'app/main: config.aproval is not a known field (did you mean "approval"?)'
DNS = "example.com/dns"
DNS_SCHEMA = {"properties": {"ttl": {"type": "integer"}, "keep": {"x-landscaper-guards-data": True}}}
DEPLOYER = """
from landscaper.sdk import Config, Deployer, GuardsData

class Record(Config):
    ttl: int = 60
    keep: GuardsData[bool] = False

class Dns(Deployer[Record]):
    type = "example.com/dns"
    async def apply(self, job): pass
    async def delete(self, job): pass
"""


def app(*items, ports=(), **wired):
    return installation("app", blueprint(*items, imports=ports), **wired)


def dns(**config):
    return {"name": "main", "type": DNS, "config": config}


def by_hand(schema=DNS_SCHEMA, kind=DNS):
    return ours("DeployerSchema", "by-hand", spec={"type": kind, "schema": schema})


async def published(tenant, name, item_type, model=ClusterDeployerSchema):
    return await tenant.until(f"{names.API_VERSION}:{model.kind.name}", f"{name}-{digest(item_type, 8)}")


async def plan(tenant, *objects):
    return await tenant.cli(
        "plan", "-f", "-", "--pickup-timeout=10ms", stdin=as_file(*map(unplaced, objects))
    )


async def refusal(tenant, obj):
    """Nothing tells when the webhook is registered and has seen a schema, so this asks until it refuses."""
    kind, key = await tenant.locate(obj["kind"], obj["metadata"]["name"])
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                await tenant.client.dry_run().apply(kind, obj | {"metadata": key._asdict()}, "test")
            except Invalid as error:
                return str(error)


async def test_validate_and_plan_refuse_a_misspelt_approval_once(tenant):
    await published(tenant, "terraform", f"{names.GROUP}/terraform")
    file = as_file(app(typed_item("terraform", files={"main.tf": ""}, aproval="always")))
    for command in ("validate", "plan"):
        ran = await tenant.cli(command, "-f", "-", stdin=file)
        assert (ran.status, ran.err.count("aproval")) == (1, 1)
        assert f"error: {APROVAL}" in ran.err


async def test_validate_checks_a_blueprints_folder_and_takes_schemas_in_each_form(tmp_path):
    (tmp_path / "dns.py").write_text(DEPLOYER)
    (tmp_path / "plain.json").write_text(json.dumps(DNS_SCHEMA))
    (tmp_path / "object.json").write_text((await landscaper("schema", "--deployer=dns.py", cwd=tmp_path)).out)
    (tmp_path / "app").mkdir()
    files = blueprint(dns(keeep=True, ttl="{{ imports.x }}"), imports=["x"])
    (tmp_path / "app" / "blueprint.yaml").write_text(files["blueprint.yaml"])
    for given in ("--schema=dns.py", f"--schema={DNS}=plain.json", "--schema=object.json", "-fobject.json"):
        ran = await landscaper("validate", "-f", "app", given, cwd=tmp_path)
        assert (ran.status, ran.err.count("\n")) == (1, 1)
        assert 'error: app/main: config.keeep is not a known field (did you mean "keep"?)' in ran.err
    ran = await landscaper("validate", "-f", "-", stdin=as_file(app(dns(keeep=True))))
    assert ran.status == 0
    assert f"not checked: the config of items of type {DNS}" in ran.err


async def test_a_schema_that_never_ends_stops_only_its_worker():
    # Each level tries both branches of the one below, and none fits.
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    endless = by_hand({"$ref": "#/$defs/0", "$defs": levels | {"60": {"type": "string"}}})
    ran = await landscaper("validate", "-f", "-", stdin=as_file(endless, app(dns(ttl=1))))
    assert ran.status == 0
    assert "warning: app: config was not checked: " in ran.err


async def test_plan_uses_a_schema_published_by_hand_and_lets_unknown_values_fit(tenant):
    source = installation(
        "source",
        blueprint(dns(ttl=1), exports={"out": "{{ deployitems.main.out }}"}),
        exports={"out": "out"},
    )
    user = app(dns(ttl="{{ imports.x }}", colour="red"), ports=["x"], imports={"x": "out"})
    ran = await plan(tenant, by_hand(), source, user)
    assert (ran.status, ran.err) == (2, "warning: app/main: config.colour is not a known field\n")
    await tenant.put(by_hand(), secret("it", password="hunter2"))
    wired = {"x": {"secretRef": {"name": "it", "key": "password"}}}
    ran = await plan(tenant, app(dns(ttl="{{ imports.x }}"), ports=["x"], imports=wired))
    assert ran.status == 1
    assert "error: app/main: config.ttl must be an integer, not ***" in ran.err
    assert "hunter2" not in ran.out + ran.err


async def test_a_job_refuses_a_near_miss_before_it_deploys_and_shows_no_sensitive_value(tenant):
    await tenant.put(app(item("main", {"manifest": config_map("it"), "polcy": "keep"})))
    await tenant.fails("app", 'config.manifests[0].polcy is not a known field (did you mean "policy"?)')
    assert await tenant.get("ConfigMap", "it") is None
    wired = {"x": {"secretRef": {"name": "it", "key": "password"}}}
    derived = app(item("main", drift="{{ imports.x | upper }}"), ports=["x"], imports=wired)
    await tenant.put(secret("it", password="hunter2"), derived)
    assert (await tenant.fails("app", "config.drift must be")).endswith("not ***")


def release(**config):
    main = typed_item("helm", namespace="{{ installation.namespace }}") | {"source": {"path": "chart"}}
    main["config"] |= {"name": "release", **config}
    files = chart(it=unplaced(config_map("it", size="{{ .Values.size }}")))
    return installation("app", blueprint(main) | {"chart": files})


async def test_misspelt_values_are_refused_in_every_attempt_and_the_release_keeps_its_own(tenant):
    await tenant.deploy(release(values={"size": "large"}))
    for size in ("small", "tiny"):
        await tenant.put(release(valeus={"size": size}))
        await tenant.fails("app", 'config.valeus is not a known field (did you mean "values"?)')
    assert await tenant.data("it") == {"size": "large"}


async def test_an_unknown_field_that_an_earlier_release_has_accepted_stays_a_warning(tenant):
    def version(number, **fields):
        return app(item("main", {"manifest": config_map("it", v=number), **fields}))

    await published(tenant, "manifest", MANIFEST)
    await tenant.deploy(version("1"))
    warning = "config.manifests[0].note is not a known field"
    await tenant.patch("DeployItem", "app/main", {"status": {"warnings": [warning]}}, subresource="status")
    planned = await tenant.cli("plan", "-f", "-", stdin=as_file(version("2", note="stray")))
    assert (planned.status, planned.err) == (2, f"warning: app/main: {warning}\n")
    await tenant.deploy(version("2", note="stray"))
    await tenant.put(version("3", note="stray", other="new"))
    assert "note" not in await tenant.fails("app", "config.manifests[0].other is not a known field")

    await tenant.deploy(version("4"))
    assert not (await tenant.get("DeployItem", "app/main"))["status"].get("warnings")
    assert (await tenant.cli("rollback", "app", "--wait")).status == 0
    assert await tenant.data("it") == {"v": "2"}


async def test_an_item_that_was_stored_with_a_near_miss_is_uninstalled_after_its_hook(tenant):
    hook = item("last", config_map("farewell"), recreat=True) | {"hook": {"when": "preDelete"}}
    await tenant.deploy(app(item("main", config_map("it")), hook))
    # An older deployer would have applied this. The pause keeps the controller from undoing the edit.
    await tenant.annotate("app", names.PAUSED, "true")
    await tenant.until("DeployItem", "app/main", lambda obj: names.PAUSED in obj["metadata"]["annotations"])
    await tenant.patch("DeployItem", "app/main", {"spec": {"config": {"deletionGroup": []}}})
    async with tenant.history("ConfigMap") as changes:
        await tenant.delete("app")
        await tenant.annotate("app", names.PAUSED, None)
        await tenant.gone("app")
    assert "farewell" in dict(changes)
    assert await tenant.get("ConfigMap", "it") is None


async def test_the_webhook_refuses_only_what_a_write_newly_breaks(tenant):
    await published(tenant, "manifest", MANIFEST)
    kept = {"manifest": config_map("it"), "polcy": "keep"}
    await tenant.put(app(item("main", kept)), by_hand())
    neighbour = Tenant(tenant.plane, f"{tenant.namespace}-b")
    await neighbour.put(kube("v1", "Namespace", neighbour.namespace))
    async with webhook(tenant.plane, f"--namespaces={tenant.namespace},{neighbour.namespace}"):
        said = await refusal(tenant, app(item("main", kept, recreat=True)))
        assert 'app/main: config.recreat is not a known field (did you mean "recreate"?)' in said
        assert "polcy" not in said
        shifted = as_file(app(item("main", config_map("first"), kept, deleteTimeout="5m")))
        ran = await tenant.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=shifted)
        assert ran.status == 0
        assert "manifests[1].polcy" in ran.err
        assert "config.deleteTimeout is not a known field" in ran.err

        waiting = app(dns(keeep=True), ports=["x"], imports={"x": "missing"}, dependsOn=["missing"])
        assert 'did you mean "keep"' in await refusal(tenant, waiting | {"metadata": {"name": "other"}})
        fleet = ours("Fleet", "all", spec={"members": [{"name": "a"}], "template": app(dns(ttl="a"))["spec"]})
        assert "all-a/main: config.ttl must be an integer" in await refusal(tenant, fleet)
        assert 'did you mean "onDelete"' in await refusal(tenant, app(item("main") | {"ondelete": {}}))
        # A schema counts only in its own namespace.
        await neighbour.client.dry_run().apply(
            Installation.kind, waiting | {"metadata": {"name": "app", "namespace": neighbour.namespace}}
        )
    assert "Traceback" not in tenant.plane.processes["webhook"].log.read_text()


@pytest.mark.parametrize("may_publish", [True, False])
async def test_a_namespaced_deployer_publishes_there_and_runs_even_if_it_may_not(
    tenant, tmp_path, may_publish
):
    rbac = "rbac.authorization.k8s.io"
    kinds = ["deployitems", "deployitems/status", "deployitempreviews", "targets", "secrets", "leases"]
    rule = {"apiGroups": ["*"], "resources": kinds + ["deployerschemas"] * may_publish, "verbs": ["*"]}
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "dns"},
        "subjects": [{"kind": "ServiceAccount", "name": "dns"}],
    }
    await tenant.put(
        kube("v1", "ServiceAccount", "dns"),
        kube(f"{rbac}/v1", "Role", "dns", rules=[rule]),
        kube(f"{rbac}/v1", "RoleBinding", "dns", **binding),
    )
    await write_kubeconfig(tenant.plane, Key(tenant.namespace, "dns"), kubeconfig := tmp_path / "kubeconfig")
    (file := tmp_path / "dns.py").write_text(DEPLOYER)
    flags = f"--kubeconfig={kubeconfig}", f"--namespaces={tenant.namespace}"
    process = component(tenant.plane, "deployer", str(file), *flags)
    process.log = tmp_path / "log"
    await process.start()
    try:
        await tenant.put(app(dns(keeep=True)))
        await tenant.fails("app", 'did you mean "keep"')
        await tenant.put(app(dns(keep=True)))
        await tenant.until("Installation", "app", lambda obj: phase(obj) == "Succeeded")
        if may_publish:
            stored = await published(tenant, "dns", DNS, DeployerSchema)
            assert stored["spec"]["schema"]["properties"]["keep"]["x-landscaper-guards-data"] is True
    finally:
        await process.stop()
    assert ("cannot publish the schema" in process.log.read_text()) is not may_publish


async def test_a_restart_writes_the_schema_only_if_it_has_changed(tenant, monkeypatch):
    deployer, scope, writes = load_deployer("helm"), Scope((tenant.namespace,)), []
    request = tenant.client.request

    async def recorded(method, *arguments, **options):
        writes.extend([method] * (method != "GET"))
        return await request(method, *arguments, **options)

    monkeypatch.setattr(tenant.client, "request", recorded)
    for _ in range(2):
        await publish_schema(tenant.client, "helm", deployer, scope)
    assert writes == ["POST"]
    first = await published(tenant, "helm", deployer.type, DeployerSchema)
    await tenant.client.replace(DeployerSchema.kind, first | {"spec": {"type": deployer.type, "schema": {}}})
    await publish_schema(tenant.client, "helm", deployer, scope)
    assert (await published(tenant, "helm", deployer.type, DeployerSchema))["spec"] == first["spec"]
