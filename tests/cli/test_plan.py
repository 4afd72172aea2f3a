"""Tests of `landscaper plan` against a running cluster."""

import base64
import json

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.formats import yaml
from landscaper.formats.compression import unpacked
from tests.builders import (
    as_file,
    blueprint,
    chart,
    child,
    claim,
    config_map,
    crd,
    data_object,
    from_source,
    installation,
    item,
    jinja,
    job,
    kube,
    ours,
    relay,
    secret,
    source,
    target,
    typed_item,
    unplaced,
    workload,
)
from tests.remotes import archive

UNKNOWN = "(known after apply)"
PASSWORD = """
variable "length" {}
resource "random_password" "it" { length = var.length }
output "password" {
  value     = random_password.it.result
  sensitive = true
}
"""


async def plan(tenant, *objects, flags=()):
    return await tenant.cli("plan", "-f", "-", *flags, stdin=as_file(*map(unplaced, objects)))


async def planned(tenant, *objects, flags=()):
    ran = await plan(tenant, *objects, flags=("-o", "json", *flags))
    assert ran.status == 2, ran.out + ran.err
    return {each["path"]: each for each in json.loads(ran.out)["installations"]}


def changes(entry):
    return {
        (change["action"], change["subject"].split()[0], change["subject"].rpartition("/")[2]): {
            field["path"]: (field["before"], field["after"]) for field in change["fields"]
        }
        for planned_item in entry["items"]
        for change in planned_item["changes"]
    }


async def everything(tenant):
    kinds = (
        "Installation",
        "DeployItem",
        "DeployItemPreview",
        "DataObject",
        "Target",
        "Secret",
        "ConfigMap",
        "Lease",
    )
    return {
        (kind, obj["metadata"]["name"], obj["metadata"]["resourceVersion"])
        for kind in kinds
        for obj in await tenant.all(kind)
    }


async def applied(tenant, *objects):
    ran = await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(*map(unplaced, objects)))
    assert ran.status == 0, ran.err


async def test_a_plan_follows_a_change_downstream_and_changes_nothing(tenant):
    landscape = [
        installation("first", relay("first", "x"), imports={"x": "seed"}, exports={"out": "first"}),
        installation("second", relay("second", "x"), imports={"x": "first"}),
        installation("aside", relay("aside")),
    ]
    await applied(tenant, data_object("seed", "a"), *landscape)
    await tenant.at_rest()
    before = await everything(tenant)
    same = await plan(tenant, data_object("seed", "a"), *landscape)
    assert (same.status, same.out) == (0, "No changes.\n")

    ran = await plan(tenant, data_object("seed", "b"))
    assert ran.status == 2
    assert (
        ran.out
        == f"""\
~ dataobject/seed

~ Installation first runs: import "x" changed
    ~ item main
        ~ ConfigMap {tenant.namespace}/first
            .data.x: "a" -> "b"
    ~ export first: "first(a)" -> "first(b)"

~ Installation second runs: import "x" changed
    ~ item main
        ~ ConfigMap {tenant.namespace}/second
            .data.x: "first(a)" -> "first(b)"

Installations: 2 to run.
What they deploy: 2 to update.
"""
    )
    assert await everything(tenant) == before


async def test_the_exports_of_items_reach_importers_with_their_values(tenant):
    """There are so many items that they share previews."""
    items = [
        typed_item("mock", f"part{n}", export={"port": 8000 + n})
        | {"dependsOn": [f"part{n - 1}"] if n else []}
        for n in range(18)
    ]
    ports = "{{ deployitems.part0.port }} and {{ deployitems.part1.port }}"
    found = await planned(
        tenant,
        installation("first", blueprint(*items, exports={"out": ports}), exports={"out": "out"}),
        installation("second", relay("second", "x"), imports={"x": "out"}),
    )
    assert [own["path"] for own in found["first"]["items"]] == [f"first/part{n}" for n in range(18)]
    assert changes(found["second"])["create", "ConfigMap", "second"] == {".data.x": (None, '"8000 and 8001"')}


async def test_a_plan_shows_added_moved_and_removed_items_and_objects(tenant):
    old = blueprint(
        item("stays", config_map("moves"), config_map("goes"), workload("web", replicas=1), recreate=True),
        subinstallations=[child("dropped", blueprint(item("main", claim("data"))))],
    )
    await applied(tenant, installation("app", old))
    assert (await tenant.kubectl("label", "configmap/moves", "by=hand")).status == 0
    group = f"{tenant.namespace}.example.com"
    new = blueprint(
        item("stays", workload("web", app="other", replicas=1), recreate=True),
        item("new", config_map("moves"), crd(group), kube(f"{group}/v1", "Widget", "it")),
    )
    found = await planned(tenant, installation("app", new))
    assert {each["path"]: each["action"] for each in found["app"]["items"]} == {
        "app/stays": "update",
        "app/new": "create",
    }
    assert {key for key in changes(found["app"]) if key[1] != "CustomResourceDefinition"} == {
        ("replace", "Deployment", "web"),
        ("delete", "ConfigMap", "goes"),
        ("update", "ConfigMap", "moves"),
        ("create", "Widget", "it"),
    }
    assert changes(found["app"])["update", "ConfigMap", "moves"] == {".metadata.labels.by": ('"hand"', None)}
    assert found["app/dropped"]["action"] == "delete"
    assert "would destroy data" in found["app/dropped"]["items"][0]["approvals"][0]
    assert await tenant.get("CustomResourceDefinition", f"widgets.{group}") is None


def shop(length):
    made = typed_item("terraform", files={"main.tf": PASSWORD}, variables={"length": length})
    ports = [{"name": "password", "sensitive": True}]
    passwords = blueprint(made, exports={"password": "{{ deployitems.main.password }}"}, exportPorts=ports)
    login = unplaced(secret("login", password="{{ .Values.password }}"))
    hook = unplaced(job("migrate"))
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    helm = typed_item("helm", source={"path": "chart"}) | {
        "config": {
            "name": "db",
            "namespace": "{{ installation.namespace }}",
            "values": {"password": "{{ imports.password }}"},
        }
    }
    strict = [{"name": "password", "schema": {"type": "string", "pattern": "^[^ ]+$"}}]
    database = blueprint(helm, imports=strict, files={"chart": chart(login=login, hook=hook)})
    return (
        installation("passwords", passwords, exports={"password": "password"}),
        installation("database", database, imports={"password": "password"}),
    )


async def test_terraform_and_helm_items_are_planned_with_values_known_after_apply(tenant):
    fresh = await planned(tenant, *shop(12))
    assert changes(fresh["database"]) == {("create", "Secret", "login"): {".data.password": (None, "***")}}
    assert await tenant.all("Secret") == []

    await applied(tenant, *shop(12))
    await tenant.at_rest()
    before, found = await everything(tenant), await planned(tenant, *shop(16))
    fields = changes(found["passwords"])["replace", "random_password.it", "random_password.it"]
    assert (fields[".length"], fields[".result"]) == (("12", "16"), ("***", UNKNOWN))
    assert "1 to replace" in found["passwords"]["items"][0]["approvals"][0]
    assert found["database"]["action"] == "mayRun"
    assert found["database"]["reasons"] == ['import "password" is known after apply']
    assert [key[:2] for key in changes(found["database"])] == [("run", "pre-upgrade"), ("update", "Secret")]
    assert await everything(tenant) == before


async def test_no_sensitive_value_is_shown_old_new_or_derived(tenant):
    made = config_map(
        "it", plain="{{ imports.x }}", upper="{{ imports.x | upper }}", size="{{ imports.size }}"
    )
    wired = {"imports": {"x": {"secretRef": {"name": "given", "key": "x"}}}}

    def objects(password, size):
        files = blueprint(item("main", made), imports=["x", "size"], exports={"out": "{{ imports.x }}"})
        return secret("given", x=password), installation(
            "app", files, values={"size": size}, exports={"out": "out"}, **wired
        )

    await applied(tenant, *objects("oldhunter", "small"))
    async with tenant.history("DeployItemPreview") as previews:
        ran = await plan(tenant, *objects("newhunter", "large"), flags=["--all-fields"])
    assert '.data.size: "small" -> "large"' in ran.out
    assert '.data.upper: "***" -> "***"' in ran.out
    assert previews
    assert "hunter" not in (ran.out + ran.err + json.dumps(previews)).lower()


def chart_with_a_password():
    web = unplaced(workload("web", replicas="{{ .Values.replicas }}"))
    forms = {
        "PLAIN": "{{ .Values.password }}",
        "URL": "postgres://admin:{{ .Values.password }}@db/shop",
        "GLUED": "before{{ .Values.password }}after",
        "LOUD": "{{ upper .Values.password }}",
        "BASIC": 'Basic {{ printf "admin:%s" .Values.password | b64enc }}',
        "ENCODED": "{{ b64enc .Values.password }} {{ b32enc .Values.password }}",
        "DIGEST": "{{ sha256sum .Values.password }}",
    }
    web["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "registry.example/web:{{ if gt (int .Values.replicas) 1 }}1.27.3{{ else }}1.26.0{{ end }}",
        "env": [{"name": name, "value": value} for name, value in forms.items()],
    }
    text = yaml.dump(web).replace("'{{ .Values.replicas }}'", "{{ .Values.replicas }}")
    return chart(files={"values.yaml": "replicas: 1"}, web=text)


async def test_the_plan_of_a_sealed_helm_item_masks_only_its_short_secret(tenant):
    """The chart is packed, so that none of its words is in the blueprint, and the item is in a child."""
    packed = {"raw": base64.b64encode(archive({"app": chart_with_a_password()})).decode()}
    helm = typed_item("helm", chart={"archive": packed}, values="{{ imports.settings }}")
    helm["config"] |= {"name": "web", "namespace": "{{ installation.namespace }}"}
    inner = child("db", {}, values={"settings": "{{ dict(imports.sizes, password=imports.password) }}"})
    files = blueprint(
        imports=["password", "sizes"],
        subinstallationExecutions=jinja({"subinstallations": [inner | {"blueprint": {"path": "db"}}]}),
        files={"db": blueprint(helm, imports=["settings"])},
    )
    wired = {"password": {"secretRef": {"name": "given", "key": "x"}}}

    def objects(password, **sizes):
        return secret("given", x=password), installation("app", files, values={"sizes": sizes}, imports=wired)

    await applied(tenant, *objects("q1z"))
    (fields,) = changes((await planned(tenant, *objects("x1j", replicas=13)))["app/db"]).values()
    container = ".spec.template.spec.containers[name=main]"
    assert fields.pop(".spec.replicas") == ("1", "13")
    assert fields.pop(f"{container}.image") == (
        '"registry.example/web:1.26.0"',
        '"registry.example/web:1.27.3"',
    )
    assert all(before == after for before, after in fields.values())
    assert {path.removeprefix(container): json.loads(after) for path, (_, after) in fields.items()} == {
        ".env[name=PLAIN].value": "***",
        ".env[name=URL].value": "postgres://admin:***@db/shop",
        ".env[name=GLUED].value": "***",
        ".env[name=LOUD].value": "***",
        ".env[name=BASIC].value": "Basic ***",
        ".env[name=ENCODED].value": "*** ***===",
        ".env[name=DIGEST].value": "***",
    }


async def test_what_would_fail_is_an_error_and_what_would_wait_a_warning(tenant):
    await applied(tenant, installation("app", blueprint(item("main", workload("web")))))
    ran = await plan(
        tenant,
        installation("app", blueprint(item("main", workload("web", app="other")))),
        installation("broken", blueprint(item("main", config_map("{{ imports.nope }}")))),
        installation("waits", relay("waits", "x"), imports={"x": "absent"}),
    )
    assert ran.status == 1
    assert "error: app/main: Deployment" in ran.err
    assert "recreate: true" in ran.err
    assert "error: broken: " in ran.err
    assert 'warning: waits: import "x": there is no DataObject "absent"' in ran.err
    assert (await tenant.cli("plan", "--nonsense")).status == 1


async def test_without_a_deployers_preview_everything_downstream_may_run(tenant):
    foreign = {"name": "main", "type": "example.com/silent", "config": {}}
    first = installation(
        "first", blueprint(foreign, exports={"out": "{{ deployitems.main.a }}"}), exports={"out": "out"}
    )
    second = installation("second", relay("second", "x"), imports={"x": "out"})
    found = await planned(tenant, first, second, flags=["--pickup-timeout=3s"])
    assert "no deployer of example.com/silent answers" in found["first"]["items"][0]["note"]
    assert changes(found["second"])["create", "ConfigMap", "second"] == {".data.x": (None, UNKNOWN)}


async def test_a_plan_uses_targets_and_sources_from_the_files(tenant, remote, repository):
    await repository.commit(blueprint(item("main", config_map("it", v="new"))))
    elsewhere = target("elsewhere", {"kubeconfig": remote.plane.kubeconfig.read_text()})
    await remote.put(config_map("it", v="remote"))
    objects = (
        elsewhere,
        source("repo", git={"url": str(repository.folder)}),
        from_source("app", "repo", target="elsewhere"),
    )
    found = await planned(tenant, *objects, flags=["--allow-local-sources"])
    assert changes(found["app"]) == {("update", "ConfigMap", "it"): {".data.v": ('"remote"', '"new"')}}


async def test_only_the_roots_whose_files_change_are_previewed_and_get_only_their_own(tenant, repository):
    def files(name, version):
        return {"it.yaml": yaml.dump(unplaced(config_map(name, v=version)))}

    def app(name):
        main = item("main", namespace=tenant.namespace) | {"source": {"name": "repo", "path": name}}
        return installation(name, blueprint(main))

    def repo(**ref):
        return source("repo", git={"url": str(repository.folder)} | ref, ignore="*.md")

    await repository.commit({"a": files("a", "1"), "b": files("b", "1"), "README.md": ""})
    await tenant.put(repo())
    await tenant.deploy(app("a"), app("b"))
    await repository.git("checkout", "-b", "next")
    await repository.commit({"a": files("a", "2"), "b": {"ignored.md": ""}})

    async with tenant.history("DeployItemPreview") as previews, tenant.history("Secret") as secrets:
        local = await tenant.cli("plan", f"--source=repo={repository.folder}", "-o", "json")
    assert [own["path"] for own in json.loads(local.out)["installations"]] == ["a"]
    (preview,) = dict(previews)
    inputs = next(unpacked(content_of(obj)["inputs"]) for name, obj in secrets if name == preview and obj)
    assert unpacked(content_of(inputs["objects"][0])["files"])["files"] == {"a": files("a", "2")}

    moved = await planned(tenant, repo(ref="next"), flags=["--allow-local-sources"])
    assert {path: list(changes(own).values()) for path, own in moved.items()} == {
        "a": [{".data.v": ('"1"', '"2"')}]
    }


async def test_a_preview_starts_no_job_and_expires(tenant):
    config = {"manifests": [{"manifest": unplaced(config_map("it"))}], "namespace": tenant.namespace}
    spec = {"type": f"{names.GROUP}/kubernetes-manifest", "target": {"name": "cluster"}, "config": config}
    async with tenant.history("DeployItemPreview") as seen:
        await tenant.put(
            ours("DeployItemPreview", "asked", spec={"item": spec, "itemName": "any", "ttl": "5s"})
        )
        await tenant.gone("asked", "DeployItemPreview")
    assert seen[-2][1]["status"]["changes"][0]["action"] == "create"
    assert await tenant.get("ConfigMap", "it") is None
