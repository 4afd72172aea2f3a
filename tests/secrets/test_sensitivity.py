"""A sensitive value stays in Secrets, from wherever it starts to wherever it goes."""

import json
import re

import pytest

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.sources.blueprint_folders import folder_at
from tests.builders import (
    as_file,
    blueprint,
    chart,
    child,
    config_map,
    installation,
    item,
    jinja,
    ours,
    secret,
    typed_item,
    unplaced,
)

PASSWORD = "Tr0ub4dor"
MODULE = """
output "password" {
  value     = join("", ["Tr0ub", "4dor"])
  sensitive = true
}
output "host" { value = "db.example.com" }
"""
LOGIN = {"password": {"secretRef": {"name": "login", "key": "password"}}}
PUBLIC_KINDS = ("Installation", "DeployItem", "DataObject", "Fleet", "Event")


async def public(tenant):
    """Returns all that a viewer can read."""
    return json.dumps([await tenant.all(kind) for kind in PUBLIC_KINDS])


async def sealed(tenant, key):
    assert await tenant.data(key, "DataObject") is None
    return await tenant.exported(key)


async def stored_password(tenant, name="it"):
    return content_of(await tenant.get("Secret", name))["password"].decode()


def exporting(made, exports, name="db", files=None):
    return installation(
        name, blueprint(made, exports=exports, files=files), exports={each: each for each in exports}
    )


def user(key="password"):
    files = blueprint(item("main", secret("it", password="{{ imports.password }}")), imports=["password"])
    return installation("user", files, imports={"password": key})


async def test_a_sensitive_output_and_all_that_is_made_of_it_stay_in_secrets(tenant):
    exports = {
        "password": "{{ deployitems.main.password }}",
        "loud": "{{ deployitems.main.password | upper }}",
        "host": "{{ deployitems.main.host }}",
    }
    objects = exporting(typed_item("terraform", files={"main.tf": MODULE}), exports), user("loud")
    async with tenant.history("DeployItemPreview") as previews:
        planned = await tenant.cli("plan", "-f", "-", stdin=as_file(*objects))
    assert planned.status == 2, planned.err
    assert PASSWORD.lower() not in f"{previews} {planned}".lower()

    await tenant.deploy(*objects)
    assert await sealed(tenant, "password") == PASSWORD
    assert await stored_password(tenant) == PASSWORD.upper()
    assert await tenant.data("host", "DataObject") == "db.example.com"
    assert PASSWORD.lower() not in (await public(tenant)).lower()

    before = await tenant.get("DataObject", "loud")
    await tenant.annotate("db", names.OPERATION, "reconcile")
    await tenant.succeeded("db", "user")
    assert await tenant.get("DataObject", "loud") == before
    assert await tenant.runs("db", "user") == [2, 1]


async def test_a_sensitive_output_stays_so_through_the_builtin_item_and_its_mappings(tenant):
    files = {"blueprint.yaml": (folder_at("builtin:item") / "blueprint.yaml").read_text()}
    made = {"type": f"{names.GROUP}/terraform", "config": {"files": {"main.tf": MODULE}}}
    mappings = {"password": "(( result.password ))", "host": "(( result.host ))"}
    exports = {name: name for name in ("result", *mappings)}
    await tenant.deploy(
        installation("db", files, values={"item": made}, exports=exports, exportDataMappings=mappings)
    )
    assert (await sealed(tenant, "result"))["password"] == await sealed(tenant, "password") == PASSWORD
    assert await tenant.data("host", "DataObject") == "db.example.com"
    assert PASSWORD not in await public(tenant)


async def test_an_export_that_is_read_from_a_secret_is_sensitive(tenant):
    def read(key, kind, path):
        place = {"apiVersion": "v1", "kind": kind, "name": "login", "namespace": tenant.namespace}
        return {"key": key, "jsonPath": path, "fromResource": place}

    referred = {"fromObjectRef": {"apiVersion": "v1", "kind": "Secret", "jsonPath": ".data.password"}}
    reads = [
        read("direct", "Secret", ".data.password"),
        read("referred", "ConfigMap", ".data.secret") | referred,
        read("name", "ConfigMap", ".data.secret"),
    ]
    made = item("main", config_map("login", secret="login"), exports={"exports": reads})
    exports = {key: f"{{{{ deployitems.main.{key} | b64decode }}}}" for key in ("direct", "referred")}
    await tenant.put(secret("login", password=PASSWORD))
    await tenant.deploy(exporting(made, exports | {"name": "{{ deployitems.main.name }}"}))
    assert await sealed(tenant, "direct") == await sealed(tenant, "referred") == PASSWORD
    assert await tenant.data("name", "DataObject") == "login"

    refusal = "{{ none | required(deployitems.main.direct | b64decode) }}"
    await tenant.put(exporting(made, {"direct": refusal}))
    assert (await tenant.fails("db", "blueprint.yaml")).endswith("***")


async def test_what_a_release_exports_of_values_from_a_secret_is_sensitive(tenant):
    made = typed_item(
        "helm",
        source={"path": "chart"},
        namespace=tenant.namespace,
        valuesFrom=[{"kind": "Secret", "name": "login", "valuesKey": "password", "targetPath": "password"}],
        exports={"exports": [{"key": "password", "jsonPath": ".Values.password"}]},
    )
    made["config"]["name"] = "release"
    files = {"chart": chart(it=unplaced(config_map("release")))}
    await tenant.put(secret("login", password=PASSWORD))
    await tenant.deploy(exporting(made, {"password": "{{ deployitems.main.password }}"}, files=files))
    assert await sealed(tenant, "password") == PASSWORD


ITEMS = """
deployItems:
- name: main
  type: landscaper.gardener.cloud/kubernetes-manifest
  target: {import: cluster}
  config:
    manifests:
    - manifest:
        apiVersion: v1
        kind: Secret
        metadata: {name: it, namespace: NAMESPACE}
        stringData:
          password: PASSWORD
"""


@pytest.mark.parametrize(
    ("engine", "expression"),
    [
        ("Jinja", "{{ random_string(16) }}"),
        ("Jinja", "x{% for _ in range(16) %}{{ 'abcdef' | random }}{% endfor %}"),
        ("GoTemplate", "x{{ randAlphaNum 16 }}"),
        ("GoTemplate", '{{ (genCA "ca" 1).Key | sha256sum | quote }}'),
        ("Spiff", '(( rand("a-z", 16) ))'),
    ],
)
async def test_a_generated_password_is_only_in_secrets(tenant, engine, expression):
    text = ITEMS.replace("NAMESPACE", tenant.namespace).replace("PASSWORD", expression)
    files = blueprint(deployExecutions=[{"name": "main", "type": engine, "template": text}])
    await tenant.deploy(installation("app", files))
    assert await stored_password(tenant) not in await public(tenant)


async def test_a_password_from_the_state_stays_sensitive_in_later_runs_and_in_children(tenant):
    inner = blueprint(item("main", secret("it", password="{{ imports.password }}")), imports=["password"])
    made = child("inner", {}, values={"password": "{{ password }}"}) | {"blueprint": {"path": "inner"}}
    (execution,) = jinja({"state": {"password": "{{ password }}"}, "subinstallations": [made]})
    remembered = "{% set password = state.get('password') or random_string() %}\n"
    execution["template"] = remembered + execution["template"]
    files = blueprint(imports=["size"], subinstallationExecutions=[execution], files={"inner": inner})
    await tenant.deploy(installation("app", files, values={"size": 1}))
    password, job_id = await stored_password(tenant), await tenant.job_id("app/inner/main")
    assert password not in await public(tenant)

    await tenant.deploy(installation("app", files, values={"size": 2}))
    assert (await stored_password(tenant), await tenant.job_id("app/inner/main")) == (password, job_id)
    assert password not in await public(tenant)


async def test_a_password_that_a_mapping_or_an_export_generates_is_sensitive(tenant):
    mapped = user()
    mapped["spec"] |= {"importDataMappings": {"password": '(( rand("a-z", 16) ))'}}
    mapped["spec"]["imports"]["data"] = []
    await tenant.deploy(mapped, exporting(typed_item("mock"), {"token": "{{ random_string() }}"}))
    shown = await public(tenant)
    assert await stored_password(tenant) not in shown
    assert await sealed(tenant, "token") not in shown


async def test_a_counter_in_the_state_seals_nothing(tenant):
    count = "{{ state.count | default(0) + 1 }}"
    executions = jinja({"state": {"count": count, "owner": "someone"}, "exports": {"out": count}})
    files = blueprint(exportPorts=[{"name": "out"}], exportExecutions=executions)
    await tenant.deploy(installation("app", files, exports={"out": "out"}))
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.until("DataObject", "out", lambda obj: obj.get("data") == 2)


@pytest.mark.parametrize("item_type", ["example.com/foreign", f"{names.GROUP}/container"])
async def test_a_preview_of_any_type_holds_no_secret(tenant, item_type):
    config = {"image": "example", "importValues": {"password": "{{ imports.password }}"}}
    files = blueprint({"name": "main", "type": item_type, "config": config}, imports=["password"])
    await tenant.put(secret("login", password=PASSWORD))
    async with tenant.history("DeployItemPreview") as previews:
        planned = await tenant.cli(
            "plan", "-f", "-", stdin=as_file(installation("app", files, imports=LOGIN))
        )
    assert previews, planned
    assert PASSWORD not in f"{previews} {planned}"


async def test_a_deployer_that_is_built_on_the_sdk_gets_sealed_items_without_a_setting(tenant):
    made = typed_item("container", image="example", importValues={"password": "{{ imports.password }}"})
    files = blueprint(made, imports=["password"])
    await tenant.put(secret("login", password=PASSWORD), installation("app", files, imports=LOGIN))
    assert "configRef" in (await tenant.until("DeployItem", "app/main"))["spec"]
    assert PASSWORD not in await public(tenant)


async def digests_that_follow_the_password(tenant, deployed):
    """Deploys with a guess, then anew with another password, then anew with the guess again."""
    found = []
    for password in ("1234", "4321", "1234"):
        await tenant.put(secret("login", password="first"))
        await tenant.deploy(deployed)
        await tenant.put(secret("login", password=password))
        await tenant.succeeded("app", kind=deployed["kind"])
        await tenant.at_rest()
        objects = [obj for kind in PUBLIC_KINDS[:-1] for obj in await tenant.all(kind)]
        texts = json.dumps([objects, [obj["metadata"]["name"] for obj in await tenant.all("Secret")]])
        found.append(set(re.findall(r"\b[0-9a-f]{8,}\b", texts)))
        await tenant.uninstall("app", deployed["kind"])
    guess, other, again = found
    return (guess & again) - other


def with_every_digest():
    password = "{{ imports.password }}"
    hook = typed_item("mock", "rotate") | {"hook": {"when": "postUpgrade", "onChange": ["password"]}}
    files = blueprint(
        typed_item("mock", export={"out": password}),
        hook,
        imports=["password"],
        exports={"out": "{{ deployitems.main.out }}"},
    )
    return installation("app", files, imports=LOGIN, exports={"out": "out"})


async def test_no_digest_confirms_a_guess_of_a_password(tenant):
    assert await digests_that_follow_the_password(tenant, with_every_digest()) == set()


async def test_no_digest_of_a_fleet_confirms_a_guess_of_a_password(tenant):
    fleet = ours("Fleet", "app", spec={"members": [{"name": "a"}], "template": with_every_digest()["spec"]})
    assert await digests_that_follow_the_password(tenant, fleet) == set()


async def test_no_digest_confirms_a_guess_of_a_password_in_a_childs_files(tenant):
    files = {"module": {"password": "is {{ imports.password }}"}}
    inner = blueprint(typed_item("mock", source={"path": "module"}), files=files)
    executions = jinja({"subinstallations": [child("inner", inner)]})
    outer = blueprint(imports=["password"], subinstallationExecutions=executions)
    assert await digests_that_follow_the_password(tenant, installation("app", outer, imports=LOGIN)) == set()


async def test_a_salted_item_is_not_run_again_for_a_lost_snapshot_or_a_new_name(tenant):
    await tenant.put(secret("login", password=PASSWORD))
    await tenant.deploy(app := with_every_digest())
    job_id = await tenant.job_id("app/main")
    await tenant.delete((await tenant.get("Installation", "app"))["status"]["run"]["snapshot"], "Secret")
    await tenant.until("Installation", "app", lambda obj: obj["status"]["run"]["number"] == 2)
    await tenant.succeeded("app")
    await tenant.deploy(ours("Installation", "new", spec=app["spec"] | {"movedFrom": "app"}))
    assert await tenant.job_id("app/main") == job_id
    assert len((await tenant.get("Installation", "new"))["status"]["history"]) == 1
    assert await sealed(tenant, "out") == PASSWORD
