"""Tests of installing, upgrading and uninstalling Modules and their dependencies."""

import base64
import json
import shutil

import pytest

from landscaper.api import names
from landscaper.formats import yaml
from tests.builders import (
    as_file,
    blueprint,
    claim,
    config_map,
    installation,
    item,
    ours,
    relay,
    secret,
    source,
)
from tests.pages import ROOT


def module(name, version="*", **spec):
    return ours(
        "Module", name, spec={"catalog": "main", "name": name, "version": version, "target": "cluster"} | spec
    )


def entry(name, version, *objects, requires=None, **fields):
    needs = [{"module": each, "version": wanted} for each, wanted in (requires or {}).items()]
    main = item("main", *(objects or [config_map(name, version=version)]))
    return {f"{name}/{version}": blueprint(main, requires=needs, **fields)}


@pytest.fixture
def publish(tenant, repository):
    async def commit(*entries):
        revision = await repository.commit({path: files for each in entries for path, files in each.items()})
        await tenant.put(source("main", git={"url": str(repository.folder)}))
        await tenant.annotate("main", names.OPERATION, "reconcile", "Source")
        await tenant.until(
            "Source", "main", lambda obj: obj["status"].get("pin", {}).get("revision") == revision
        )

    return commit


@pytest.fixture
async def example(tenant, repository, publish):
    """The example catalog, with all its objects in the tenant's namespace."""
    for file in (ROOT / "examples" / "catalog").rglob("blueprint.yaml"):
        text, path = file.read_text(), file.relative_to(ROOT / "examples" / "catalog")
        product = path.parts[0]
        for namespace in ("istio-system", "registry", "kyma", "cf"):
            text = text.replace(
                f"kind: Namespace, metadata: {{name: {namespace}}}",
                f"kind: ConfigMap, metadata: {{name: {namespace}, namespace: {namespace}}}",
            )
            text = text.replace(f"namespace: {namespace}}}", f"namespace: {tenant.namespace}}}")
        (repository.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (repository.folder / path).write_text(text.replace("name: settings", f"name: {product}-settings"))
    await publish()


async def names_of(tenant, kind):
    return {obj["metadata"]["name"] for obj in await tenant.all(kind)} - {"kube-root-ca.crt"}


async def settings(tenant, name):
    return {
        key: base64.b64decode(value).decode() for key, value in (await tenant.data(name, "Secret")).items()
    }


async def check_both_work(tenant):
    await tenant.succeeded("cf", "kyma", kind="Module")
    assert (await tenant.data("mesh"))["version"] == "1.7.0"
    products = ("cf", "kyma")
    expected = {"istio", "registry", *products, *(f"{each}-registry-credentials" for each in products)}
    assert await names_of(tenant, "Installation") == {f"{each}-cluster" for each in expected}
    cf, kyma = [await settings(tenant, f"{each}-settings") for each in products]
    assert (cf["user"], kyma["user"], cf["gateway"]) == ("cf", "kyma", "gateway.istio-system.svc")
    assert cf["password"] == (await settings(tenant, "account-cf"))["password"] != kyma["password"]
    for kind in ("Module", "Installation", "DataObject"):
        assert kyma["password"] not in json.dumps(await tenant.all(kind))


async def check_nothing_is_left(tenant):
    for name in ("cf", "kyma"):
        await tenant.gone(name, "Module")
    for kind in ("Module", "Installation", "DeployItem", "DataObject", "Secret", "ConfigMap"):
        assert await names_of(tenant, kind) == set()


@pytest.mark.parametrize(("first", "second"), [("cf", "kyma"), ("kyma", "cf")])
async def test_two_products_share_istio_and_either_can_be_uninstalled(tenant, example, first, second):
    wanted = {"cf": "cf", "kyma": "kyma@2"}
    for name in (first, second):
        ran = await tenant.cli("install", wanted[name])
        assert ran.status == 0, ran.err
    assert ("keep istio 1.7.0" if first == "cf" else "downgrade istio 1.8.0 -> 1.7.0") in ran.out
    await check_both_work(tenant)
    before = await tenant.uid("ConfigMap", "mesh"), await settings(tenant, f"{second}-settings")

    assert (await tenant.cli("uninstall", first)).status == 0
    assert not await tenant.get("Secret", f"account-{first}")
    await tenant.succeeded(second, kind="Module")
    assert (await tenant.uid("ConfigMap", "mesh"), await settings(tenant, f"{second}-settings")) == before

    assert (await tenant.cli("uninstall", second)).status == 0
    await check_nothing_is_left(tenant)


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "controller killed"])
async def test_two_products_install_and_uninstall_at_the_same_time(tenant, example, killed):
    await tenant.put(module("kyma", "^2"), module("cf"))
    if killed:
        await tenant.until("Installation", "istio-cluster")
        await tenant.restart("controller")
    await check_both_work(tenant)
    for name in ("cf", "kyma"):
        await tenant.delete(name, "Module")
    if killed:
        await tenant.gone("kyma-cluster")
        await tenant.restart("controller")
    await check_nothing_is_left(tenant)


async def test_a_conflict_changes_nothing_and_clears_when_its_cause_is_gone(tenant, example):
    await tenant.deploy(module("cf"), module("kyma", "^2"))
    await check_both_work(tenant)
    runs = await tenant.runs("kyma-cluster", "istio-cluster")
    await tenant.put(module("kyma", "^3", values={"domain": "new.example.com"}), module("typo"))
    await tenant.fails("kyma", "cf 2.0.0 needs istio <1.8; kyma 3.1.0 needs istio >=1.9", "Module")
    await tenant.fails("typo", 'the catalog has no module "typo"', "Module")
    await tenant.at_rest()
    assert await tenant.runs("kyma-cluster", "istio-cluster") == runs
    assert "landscaper upgrade" in (await tenant.cli("explain", "kyma")).out
    assert (await tenant.cli("wait", "kyma")).status == 1

    await tenant.delete("cf", "Module")
    await tenant.holds("mesh", version="1.9.0", mutualTLS="true")
    await tenant.succeeded("kyma", kind="Module")
    assert (await settings(tenant, "kyma-settings"))["domain"] == "new.example.com"


async def test_new_entries_wait_for_an_upgrade_and_a_withdrawn_one_keeps_running(tenant, repository, publish):
    await publish(
        entry("lib", "1.0.0"), entry("app", "1.0.0", requires={"lib": "^1"}), entry("eager", "1.0.0")
    )
    await tenant.deploy(module("app"), module("eager", upgradePolicy="auto"))
    shutil.rmtree(repository.folder / "lib" / "1.0.0")
    await publish(
        entry("lib", "1.1.0"), entry("app", "1.1.0", requires={"lib": "^1"}), entry("eager", "2.0.0")
    )
    await tenant.holds("eager", version="2.0.0")
    await tenant.succeeded("app", kind="Module")
    assert await tenant.runs("app-cluster", "lib-cluster") == [1, 1]

    assert "upgrade lib 1.0.0 -> 1.1.0" in (await tenant.cli("upgrade", "app", "--dry-run")).out
    assert await names_of(tenant, "Module") == {"app", "eager"}
    assert await tenant.data("app") == {"version": "1.0.0"}
    assert (await tenant.cli("upgrade", "app")).status == 0
    assert await tenant.data("app") == await tenant.data("lib") == {"version": "1.1.0"}
    assert (await tenant.get("Installation", "app-cluster"))["status"]["installed"]["version"] == "1.1.0"


async def test_an_explicit_module_configures_a_dependency_and_keeps_it(tenant, publish, tmp_path):
    ports = ["size", "token", {"name": "mode", "required": False, "default": {"value": "usual"}}]
    shown = config_map(
        "lib", **{name: f"{{{{ imports.{name} | string }}}}" for name in ("size", "token", "mode")}
    )
    await publish(entry("lib", "1.0.0", shown, imports=ports), entry("app", "1.0.0", requires={"lib": "*"}))
    assert 'lib 1.0.0 needs the value "size"' in (await tenant.cli("install", "app")).err
    assert await tenant.all("Module") == await tenant.all("Installation") == []

    token = {"data": [{"name": "token", "secretRef": {"name": "token", "key": "value"}}]}
    await tenant.deploy(
        secret("token", value="hush"), module("app"), module("lib", values={"size": 1}, imports=token)
    )
    (tmp_path / "values.yaml").write_bytes(b"\xef\xbb\xbfmode: odd\r\n")
    assert 'did you mean "size"' in (await tenant.cli("install", "lib", "--set", "sise=2")).err
    await tenant.cli("install", "lib", "--values", tmp_path / "values.yaml", "--set", "size=1.10")
    assert await tenant.data("lib") == {"size": "1.10", "token": "hush", "mode": "odd"}
    assert "would be made again by the Module" in (await tenant.cli("delete", "lib-cluster")).err

    await tenant.cli("uninstall", "lib")
    await tenant.holds("lib", size="1.10", token="hush", mode="usual")
    await tenant.deploy(module("lib", values={"size": 3}, imports=token))
    await tenant.cli("uninstall", "app")
    assert await names_of(tenant, "Installation") == {"lib-cluster"}


async def test_a_dependency_that_an_upgrade_drops_needs_approval_to_destroy_data(tenant, publish):
    await publish(
        entry("db", "1.0.0", claim("data")),
        entry("app", "1.0.0", requires={"db": "*"}),
        entry("app", "2.0.0"),
    )
    await tenant.deploy(module("app", "1"))
    await tenant.put(module("app", "2"))
    await tenant.says("app", "landscaper approve db-cluster", kind="Module")
    assert await tenant.data("app") == {"version": "2.0.0"}
    assert "deletionTimestamp" not in (await tenant.get("PersistentVolumeClaim", "data"))["metadata"]
    await tenant.approve("db-cluster")
    await tenant.succeeded("app", kind="Module")
    assert await names_of(tenant, "Installation") == {"app-cluster"}


async def test_a_module_is_planned_and_uninstalls_without_its_catalog(tenant, publish):
    await publish(
        entry("lib", "1.0.0"), entry("app", "1.0.0", requires={"lib": "*"}), entry("other", "1.0.0")
    )
    planned = await tenant.cli(
        "plan", "-f", "-", "--allow-local-sources", stdin=yaml.dump(module("app")).encode()
    )
    assert (planned.status, planned.err) == (2, "")
    assert "+ Installation lib-cluster" in planned.out
    await tenant.deploy(module("app"), module("other"))
    await tenant.delete("main", "Source")
    await tenant.says("other", 'the Source "main" does not exist', kind="Module")
    await tenant.delete("app", "Module")
    await tenant.gone("app", "Module")
    assert await names_of(tenant, "ConfigMap") == {"other"}


async def test_create_writes_an_installation_that_can_be_applied(tenant, publish, tmp_path):
    ports = [
        {"name": "db", "schema": {"properties": {"host": {"type": "string"}, "port": {"type": "integer"}}}},
        {"name": "mode", "required": False, "default": {"value": "usual"}},
    ]
    await publish(entry("app", "1.0.0", imports=ports, exports={"url": "here"}))
    arguments = (
        "app/1.0.0",
        "--source=main",
        "--allow-local-sources",
        "--target=cluster",
        "--set=db.port=5432",
    )
    written = await tenant.cli("create", *arguments)
    assert yaml.load(written.out)["spec"]["values"] == {"db": {"host": "<db.host>", "port": 5432}}
    assert "    # mode: usual\n" in written.out
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=written.out.encode())).status == 0
    assert await tenant.data("app-url", "DataObject") == "here"

    local = await tenant.cli("create", "examples/shop/blueprint/", cwd=ROOT)
    assert yaml.load(local.out)["metadata"]["name"] == "shop"
    assert (await tenant.cli("validate", "-f", "-", stdin=local.out.encode(), cwd=ROOT)).status == 0


@pytest.mark.parametrize("approved", [False, True])
async def test_a_module_that_is_applied_again_keeps_its_version_and_its_data(tenant, publish, approved):
    await publish(entry("db", "1.0.0", claim("data")))
    await tenant.deploy(module("db"), installation("user", relay("user"), dependsOn=["db-cluster"]))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await publish(entry("db", "2.0.0", claim("data")))
    await tenant.delete("db", "Module")
    await tenant.says("db", "would destroy data", kind="Module")
    if approved:
        await tenant.approve_deletion("db", "Module")
        await tenant.says("db-cluster", "deletion waits for what imports from it")
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(module("db")))).status == 0
    await tenant.uninstall("user")
    await tenant.at_rest()
    assert (await tenant.get("Module", "db"))["status"]["version"] == "1.0.0"
    assert "deletionTimestamp" not in (await tenant.get("Installation", "db-cluster"))["metadata"]
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid
