"""Tests that Installations run in the order of their imports and exports, and only when needed."""

from landscaper.api import names
from tests.builders import blueprint, child, config_map, data_object, gate, installation, item, relay, secret
from tests.tenant import phase


def diamond():
    return [
        installation("top", relay("top", "v"), imports={"v": "v"}, exports={"out": "top"}),
        installation("left", relay("left", "x"), imports={"x": "top"}, exports={"out": "left"}),
        installation("right", relay("right", "x"), imports={"x": "top"}, exports={"out": "right"}),
        installation("join", relay("join", "a", "b"), imports={"a": "left", "b": "right"}),
    ]


def versions_of(name, changes):
    return [obj["data"] for changed, obj in changes if changed == name and obj]


async def test_join_runs_once_when_both_branches_change(tenant):
    await tenant.deploy(*reversed(diamond()), data_object("v", 1))
    async with tenant.history("ConfigMap") as changes:
        await tenant.put(data_object("v", 2))
        await tenant.succeeded("join")
    assert versions_of("join", changes) == [
        {"a": "left(top(1))", "b": "right(top(1))"},
        {"a": "left(top(2))", "b": "right(top(2))"},
    ]
    assert await tenant.runs("join") == [2]


async def test_a_change_reruns_only_what_it_reaches(in_memory):
    constant = blueprint(
        item("main", config_map("a", v="{{ imports.v }}")), imports=["v"], exports={"out": "same"}
    )
    await in_memory.deploy(
        data_object("v", "one"),
        installation("a", constant, imports={"v": "v"}, exports={"out": "a"}),
        installation("b", relay("b", "x"), imports={"x": "a"}),
        installation("other", relay("other")),
    )
    async with in_memory.history("Installation") as changes:
        at_start = len(changes)
        await in_memory.put(data_object("v", "two"))
        await in_memory.succeeded("a", "b", "other")
    assert await in_memory.data("a") == {"v": "two"}
    assert {name for name, _ in changes[at_start:]} == {"a"}


async def test_a_new_child_never_runs_against_its_old_sibling(in_memory):
    def version(number, **config):
        b = child("b", relay("b", "x", "own"), imports={"x": "a"}, values={"own": number})
        a = child("a", relay("a", "own", **config), exports={"out": "a"}, values={"own": number})
        return installation("root", blueprint(subinstallations=[b, a]))

    await in_memory.deploy(version(1))
    async with in_memory.history("ConfigMap") as changes:
        await in_memory.put(version(2, **gate("open")))
        await in_memory.says("root/b", "waiting for root/a")
        await in_memory.put(config_map("open"))
        await in_memory.succeeded("root")
    assert versions_of("b", changes) == [{"x": "a(1)", "own": "1"}, {"x": "a(2)", "own": "2"}]


async def test_an_export_from_a_missing_object_blocks_dependents_and_names_it(tenant):
    source = {"apiVersion": "v1", "kind": "ConfigMap", "name": "late", "namespace": tenant.namespace}
    exports = {"exports": [{"key": "value", "fromResource": source, "jsonPath": ".data.value"}]}
    first = blueprint(
        item("main", config_map("a"), exports=exports), exports={"out": "{{ deployitems.main.value }}"}
    )
    await tenant.put(
        installation("a", first, exports={"out": "a"}), installation("b", relay("b", "x"), imports={"x": "a"})
    )
    await tenant.says("a", f"ConfigMap {tenant.namespace}/late, which does not exist", "Progressing")
    await tenant.says("b", "waiting for a", "Init")
    assert await tenant.get("DeployItem", "b/main") is None
    await tenant.put(config_map("late", value="here"))
    await tenant.succeeded("b")
    assert await tenant.data("b") == {"x": "here"}


async def test_an_items_timeout_does_not_run_while_it_waits_for_another(tenant):
    items = (
        item("first", **gate("open")),
        item("second", config_map("second"), depends_on=["first"], timeout="4s"),
    )
    await tenant.put(installation("app", blueprint(*items)))
    # Another item's expiry shows that more than that timeout has passed.
    await tenant.put(installation("clock", blueprint(item("main", timeout="5s", **gate("never")))))
    await tenant.fails("clock", 'timed out after 5s: readiness check "gate" waits for ConfigMap')
    assert await tenant.get("ConfigMap", "second") is None
    async with tenant.history("Installation") as changes:
        await tenant.put(config_map("open"))
        await tenant.succeeded("app")
    assert "Failed" not in {phase(obj) for name, obj in changes if name == "app"}


async def test_edge_case_values_arrive_unchanged(tenant):
    values = {"a": "yes", "b": "no", "c": "004", "d": "a: b\nc", "e": "\x7f\x85\u2028 ü 🙂", "f": "1e3"}
    read = {"apiVersion": "v1", "kind": "ConfigMap", "name": "first", "namespace": tenant.namespace}
    made = item(
        "main",
        config_map("first") | {"data": "{{ imports.v }}"},
        exports={"exports": [{"key": "v", "fromResource": read, "jsonPath": ".data"}]},
    )
    first = blueprint(
        made, imports=["v", "n"], exports={"v": "{{ deployitems.main.v }}", "n": "{{ imports.n }}"}
    )
    pod = {"containers": [{"name": "c", "image": "i"}], "terminationGracePeriodSeconds": "{{ imports.n }}"}
    holder = config_map("second") | {"kind": "PodTemplate", "template": {"spec": pod}}
    del holder["data"]
    copy = config_map("second", **{key: f"{{{{ imports.v.{key} }}}}" for key in values})
    await tenant.deploy(
        installation("a", first, values={"v": values, "n": 9007199254740993}, exports={"v": "v", "n": "n"}),
        installation(
            "b", blueprint(item("main", copy, holder), imports=["v", "n"]), imports={"v": "v", "n": "n"}
        ),
    )
    assert await tenant.data("second") == values
    stored = await tenant.get("PodTemplate", "second")
    assert stored["template"]["spec"]["terminationGracePeriodSeconds"] == 9007199254740993


async def test_a_cycle_is_reported_until_it_is_broken(in_memory):
    def link(name, source):
        return installation(name, relay(name, "x"), imports={"x": source}, exports={"out": name})

    await in_memory.put(link("a", "c"), link("b", "a"), link("c", "b"))
    await in_memory.fails("a", "a -> c -> b -> a")
    await in_memory.deploy(data_object("start", 0), link("a", "start"), link("c", "b"))
    assert await in_memory.data("c", "DataObject") == "c(b(a(0)))"


async def test_a_second_exporter_is_reported_and_the_first_keeps_the_key(in_memory):
    await in_memory.deploy(installation("first", relay("first"), exports={"out": "key"}))
    await in_memory.put(installation("second", relay("second"), exports={"out": "key"}))
    await in_memory.fails("second", 'the key "key" is also exported by first')
    await in_memory.deploy(installation("user", relay("user", "x"), imports={"x": "key"}))
    assert await in_memory.data("user") == {"x": "first()"}
    await in_memory.delete("second")
    await in_memory.gone("second")
    assert await in_memory.data("key", "DataObject") == "first()"


async def test_an_export_never_overwrites_a_manually_created_object(in_memory):
    await in_memory.put(data_object("key", "mine"), installation("app", relay("app"), exports={"out": "key"}))
    await in_memory.fails("app", "DataObject/key exists and is no export")
    assert await in_memory.data("key", "DataObject") == "mine"


async def test_missing_imports_are_reported_and_awaited(tenant):
    imports = {
        "a": "value",
        "b": {"configMapRef": {"name": "settings", "key": "b"}},
        "c": {"secretRef": {"name": "token"}, "jsonPath": ".c"},
    }
    await tenant.put(installation("app", relay("app", "a", "b", "c"), imports=imports))
    await tenant.says("app", 'there is no DataObject "value"', "Init")
    await tenant.put(data_object("value", 1))
    await tenant.says("app", 'the ConfigMap "settings" does not exist')
    await tenant.put(config_map("settings", other="x"))
    await tenant.says("app", 'has no key "b"')
    await tenant.put(config_map("settings", b="2"), secret("token", c="three"))
    await tenant.succeeded("app")
    await tenant.put(secret("token", c="four"))
    await tenant.succeeded("app")
    assert await tenant.data("app") == {"a": "1", "b": "2", "c": "four"}


async def test_depends_on_orders_without_data(in_memory):
    await in_memory.put(installation("late", relay("late"), dependsOn=["early"]))
    await in_memory.says("late", 'the Installation "early", which does not exist')
    await in_memory.put(installation("early", relay("early", **gate("open"))))
    await in_memory.says("late", "waiting for early")
    assert await in_memory.get("ConfigMap", "late") is None
    await in_memory.put(config_map("open"))
    await in_memory.succeeded("late")


async def test_a_deleted_or_edited_export_comes_back(tenant):
    await tenant.deploy(installation("app", relay("app"), exports={"out": "key"}))
    await tenant.delete("key", "DataObject")
    await tenant.until("DataObject", "key")
    await tenant.patch("DataObject", "key", {"data": "edited"})
    await tenant.until("DataObject", "key", lambda obj: obj["data"] == "app()")
    assert await tenant.runs("app") == [1]


async def test_the_root_carries_the_deepest_cause_and_its_path(tenant):
    broken = blueprint(item("main", config_map("Not_A_Name")))
    middle = blueprint(subinstallations=[child("leaf", broken)])
    await tenant.put(installation("root", blueprint(subinstallations=[child("middle", middle)])))
    said = await tenant.fails("root", "RFC 1123")
    assert said.startswith(f"root/middle/leaf/main: ConfigMap {tenant.namespace}/Not_A_Name")
    conditions = (await tenant.get("Installation", "root"))["status"]["conditions"]
    assert {each["type"]: each["status"] for each in conditions} == {"Ready": "False", "Stalled": "True"}


async def test_an_exported_target_is_deployed_to_and_outlives_its_users(tenant, remote):
    port = {"name": "made", "targetType": "kubernetes-cluster"}
    made = {"type": names.KUBERNETES_CLUSTER, "config": {"kubeconfig": "{{ imports.kubeconfig | to_json }}"}}
    maker = installation(
        "maker",
        blueprint(imports=["kubeconfig"], exports={"made": made}, exportPorts=[port]),
        imports={"kubeconfig": {"secretRef": {"name": "remote", "key": "kubeconfig"}}},
    )
    maker["spec"]["exports"] = {"targets": [{"name": "made", "target": "made"}]}
    await tenant.deploy(installation("user", relay("there"), target="made"), maker)
    assert await remote.get("ConfigMap", "there")
    assert "config" not in (await tenant.get("Target", "made"))["spec"]
    await tenant.delete("maker")
    await tenant.delete("user")
    await tenant.gone("maker")
    assert await remote.get("ConfigMap", "there") is None
    assert await tenant.get("Target", "made") is None


async def test_without_the_webhook_an_imported_export_is_still_not_dropped(in_memory):
    await in_memory.deploy(
        installation("db", relay("db"), exports={"out": "db"}),
        installation("api", relay("api", "x"), imports={"x": "db"}),
    )
    await in_memory.put(installation("db", relay("other")))
    await in_memory.fails("db", 'it would no longer export "db", which breaks api')
    assert await in_memory.get("ConfigMap", "other") is None
    assert await in_memory.get("DataObject", "db")
