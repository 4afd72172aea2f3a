"""Tests of the admission webhook on a real API server."""

import json

import pytest

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.meta.base import Key
from landscaper.kube.client import path_of
from landscaper.kube.errors import Invalid
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.watch import selections_for, wait_until
from landscaper.sandbox.components import webhook
from tests.builders import as_file, blueprint, child, data_object, installation, relay

CERTIFICATE = Secret.kind, Key(HOME_NAMESPACE, names.WEBHOOK_NAME)


@pytest.fixture(scope="module")
async def running_webhook(plane):
    """Its certificate is renewed every eight seconds, so these tests run across renewals."""
    # An earlier test's certificate would be good for a year.
    await plane.client.delete(*CERTIFICATE)
    async with webhook(plane, "--certificate-lifetime=12s"):
        await wait_until_registered(plane)
        yield
    assert "Traceback" not in plane.processes["webhook"].log.read_text()


async def wait_until_registered(plane):
    """The API server tells nobody when it has taken up a registration."""
    broken = installation("probe", {"blueprint.yaml": "["})
    broken["metadata"]["namespace"] = "default"
    kind = await plane.client.kind(names.API_VERSION, "Installation")
    with pytest.raises(Invalid):  # noqa: PT012
        for _ in range(20_000):
            await plane.client.dry_run().apply(kind, broken)


pytestmark = pytest.mark.usefixtures("running_webhook")


async def refusal(tenant, *objects):
    with pytest.raises(Invalid, match="denied the request") as refused:
        await tenant.put(*objects)
    return str(refused.value)


async def test_a_value_that_is_nested_too_deeply_is_refused(tenant):
    kind, key = await tenant.locate("Installation", "deep")
    deep = installation("deep", relay("deep"), values={"x": "DEEP"})
    body = json.dumps(deep).replace('"DEEP"', "[" * 1500 + "]" * 1500)
    with pytest.raises(Invalid, match="its spec is nested more than 100 levels deep"):
        await tenant.client.request("POST", path_of(kind, Key(key.namespace, "")), body.encode())


def link(name, needs=None, gives=None, **wired):
    imports, exports = {"x": needs} if needs else {}, {"out": gives} if gives else {}
    return installation(name, relay(name, *imports), imports=imports, exports=exports, **wired)


def typed(kind):
    return blueprint(imports=[{"name": "x", "schema": {"type": kind}}])


async def test_files_come_in_any_order_but_a_cycle_or_a_second_exporter_is_refused(tenant):
    await tenant.put(link("c", "b", "c"), link("b", "a", "b"))
    assert "a -> c -> b -> a" in await refusal(tenant, link("a", "c", "a"))
    await tenant.put(link("a", gives="a"))
    assert 'the key "a" is also exported by a' in await refusal(tenant, link("rival", gives="a"))
    assert "a -> c -> b -> a" in await refusal(tenant, link("a", gives="a", dependsOn=["c"]))
    await tenant.succeeded("a", "b", "c")


async def test_an_invalid_inline_blueprint_is_refused_with_its_location(tenant):
    assert "blueprint.yaml:2" in await refusal(
        tenant, installation("app", {"blueprint.yaml": "a: b\n  c: d"})
    )
    loop = [child(a, relay(a, "x"), imports={"x": b}, exports={"out": a}) for a, b in ("pq", "qp")]
    assert "form a cycle" in await refusal(tenant, installation("app", blueprint(subinstallations=loop)))
    assert 'requires the import "x"' in await refusal(tenant, installation("app", relay("app", "x")))
    assert await tenant.all("Installation") == []


async def test_an_export_that_others_import_cannot_be_dropped_by_accident(tenant):
    await tenant.deploy(link("db", gives="db"), link("api", "db"), link("web", "db"))
    assert "which breaks api, web" in await refusal(tenant, link("db"))
    assert "which breaks api, web" in await refusal(
        tenant, installation("db", blueprint(), exports={"out": "db"})
    )
    renamed = as_file(link("db", gives="store"), link("api", "store"), link("web", "store"))
    assert (await tenant.cli("plan", "-f", "-", stdin=renamed)).status == 2
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=renamed)).status == 0


async def test_a_value_that_breaks_a_schema_anywhere_below_is_refused(tenant):
    part = child("part", typed("integer"), imports={"x": {"dataRef": "x", "jsonPath": ".port"}})
    nested = installation(
        "nested", blueprint(imports=["x"], subinstallations=[part]), imports={"x": "config"}
    )
    mapped = installation(
        "mapped", typed("integer"), imports={"raw": "config"}, importDataMappings={"x": "(( raw.port ))"}
    )
    await tenant.deploy(data_object("config", {"port": 1}), nested, mapped)
    said = await refusal(tenant, data_object("config", {"port": "one"}))
    assert 'nested/part: import "x" does not fit its schema' in said
    assert 'mapped: import "x" does not fit its schema' in said
    assert "finds nothing" in await refusal(tenant, data_object("config", {}))
    await tenant.put(data_object("config", {"port": 2}))

    insisting = data_object("config", {"port": "two"})
    insisting["metadata"]["annotations"] = {names.ALLOW_BREAKING: "true"}
    await tenant.put(insisting)
    await tenant.fails("nested", "does not fit its schema")


async def test_deletions_are_warned_of_and_never_blocked(tenant):
    await tenant.deploy(data_object("seed", "a"), link("db", "seed", "db"), link("api", "db"))
    assert 'the DataObject "seed" is needed by db' in (await tenant.kubectl("delete", "dataobject/seed")).err
    deleted = await tenant.kubectl("delete", "installation/db", "--wait=false")
    assert (deleted.status, "is needed by api" in deleted.err) == (0, True)
    await tenant.delete("api")
    await tenant.gone("db")
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.gone(tenant.namespace, "Namespace")


async def test_the_webhook_renews_its_certificate_and_the_controller_validates_while_it_is_down(tenant):
    seen = set()

    def renewed_twice(objects):
        seen.add(objects[CERTIFICATE]["data"]["tls.crt"])
        return None if len(seen) > 2 else "not yet"

    await wait_until(tenant.client, selections_for([CERTIFICATE]), renewed_twice, lambda _: None)
    assert "cycle" in await refusal(tenant, link("self", "self", "self"))
    process = tenant.plane.processes["webhook"]
    await process.stop()
    await tenant.put(link("self", "self", "self"))
    await tenant.fails("self", "cycle")
    await process.start()
    await wait_until_registered(tenant.plane)
