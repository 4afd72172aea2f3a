"""The landscapes that are installed, changed and deleted under faults, each in a namespace of its own.

A scenario is a generator. It makes a change and yields the wait for it, and faults are inflicted during that
wait. It is resumed without faults, and checks the result.
"""

import asyncio
import sys
from collections import Counter
from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.base.tasks import until_first
from landscaper.kube.errors import ApiError
from tests.builders import (
    blueprint,
    chart,
    child,
    config_map,
    data_object,
    installation,
    item,
    kube,
    ours,
    pod_template,
    typed_item,
    unplaced,
)
from tests.production.faults.accounting import HOOK, check_accounts, check_nothing_is_left, deployed
from tests.production.faults.chaos import API_SERVER, TERRAFORM, despite_restarts
from tests.production.faults.cloud import RESOURCES
from tests.tenant import PATIENCE, Tenant

AFTER = {"left": ["base"], "right": ["base"], "join": ["left", "right"], "last": ["join"]}


async def succeeded(tenant, *roots, kind="Installation"):
    await despite_restarts(lambda: tenant.succeeded(*roots, kind=kind))
    await despite_restarts(tenant.at_rest)


async def gone(tenant, name, kind="Installation"):
    await despite_restarts(lambda: tenant.gone(name, kind))


async def destroyed_once_approved(cloud, tenant, name):
    before = cloud.resources(tenant)
    await despite_restarts(lambda: tenant.until("Installation", name, asks))
    assert cloud.resources(tenant) == before
    await despite_restarts(lambda: tenant.approve_deletion(name))
    await gone(tenant, name)


def asks(root):
    return "pendingApproval" in root["status"]


async def uids(tenant):
    return {name: obj["metadata"]["uid"] for name, obj in (await deployed(tenant)).items()}


def moment(obj):
    return int(obj["metadata"]["resourceVersion"])


def release(name, version):
    helm = typed_item(
        "helm", source={"path": "chart"}, namespace="{{ installation.namespace }}", values={"v": version}
    )
    helm["config"]["name"] = name
    return helm


def versions_in(cloud, tenant):
    return [int(file.read_text()) for file in cloud.resources(tenant)]


def diamond_landscape():
    """A diamond inside a parent, and a root behind it. All pass the version on, and `base` renames a part."""

    def node(name, *more, imports=("v",)):
        shown = config_map(name, **{each: f"{{{{ imports.{each} | string }}}}" for each in imports})
        exports = {"out": f"{{{{ imports.{imports[0]} }}}}"}
        return blueprint(item("main", shown), *more, imports=imports, exports=exports)

    files = {"chart": chart(it=unplaced(config_map("right", v="{{ .Values.v }}")))}
    right = blueprint(
        release("right", "{{ imports.v }}"), imports=["v"], exports={"out": "{{ imports.v }}"}, files=files
    )
    renamed = item("part-{{ imports.v }}", config_map("part-{{ imports.v }}"), config_map("moving"))
    parts = [
        child(
            "join",
            node("join", imports=("left", "right")),
            imports={"left": "left", "right": "right"},
            exports={"out": "join"},
        ),
        child("left", node("left"), imports={"v": "base"}, exports={"out": "left"}),
        child("right", right, imports={"v": "base"}, exports={"out": "right"}),
        child("base", node("base", renamed), imports={"v": "v"}, exports={"out": "base"}),
    ]
    parent = blueprint(imports=["v"], exports={"out": "{{ dataobjects.join }}"}, subinstallations=parts)
    return (
        installation("diamond", parent, imports={"v": "version"}, exports={"out": "diamond"}),
        installation("last", node("last"), imports={"v": "diamond"}),
    )


def check_order(changes):
    """By resource versions, as `changes` may lack states that passed while the API server was down."""
    first_seen = {}
    for name, obj in changes:
        if obj and name in {"base", *AFTER}:
            assert len(set(obj["data"].values())) == 1, f"{name} ran on mixed inputs"
            (version,) = set(obj["data"].values())
            first_seen.setdefault((name, version), moment(obj))
    for (name, version), seen in first_seen.items():
        assert all(first_seen[earlier, version] < seen for earlier in AFTER.get(name, ()))


async def diamond(chaos, tenant, _):
    """Dependencies run once and in order, and are deleted in reverse."""
    async with tenant.history("ConfigMap") as changes:
        before = {}
        for version in (1, 2):
            await tenant.put(data_object("version", version), *diamond_landscape())
            yield succeeded(tenant, "diamond", "last")
            await check_accounts(chaos.cloud, tenant)
            now = await uids(tenant)
            assert now.keys() == {"base", *AFTER, "moving", f"part-{version}"}
            assert all(now.get(name, uid) == uid for name, uid in before.items())
            assert await tenant.data("last") == {"v": str(version)}
            assert len(await tenant.all("Installation")) == len(await tenant.all("DeployItem")) == 6
            assert await tenant.runs("diamond/join", "last") == [version] * 2
            before = now
    check_order(changes)

    async def check_reverse_order():
        while True:
            # A list shows one moment, while a watch that starts again cannot tell what went first.
            with suppress(ApiError):
                left = {obj["metadata"]["name"] for obj in await tenant.all("ConfigMap")}
                assert all(earlier in left for name in left for earlier in AFTER.get(name, ()))
            await asyncio.sleep(0.05)

    for name in ("diamond", "last"):
        await tenant.delete(name)
    yield until_first(gone(tenant, "diamond"), check_reverse_order())
    await check_nothing_is_left(chaos.cloud, tenant)


async def hooks(chaos, tenant, _):
    """Each Helm hook runs once, in its phase and by weight, and those that are to be deleted are deleted."""

    def hook(name, phases, weight=0, policy="before-hook-creation"):
        marks = {HOOK: phases, f"{HOOK}-weight": str(weight), f"{HOOK}-delete-policy": policy}
        spec = pod_template(name, restartPolicy="Never")["spec"]
        return unplaced(kube("v1", "Pod", name, metadata={"annotations": marks}, spec=spec))

    phases = [f"{when}-{step}" for step in ("install", "upgrade", "delete") for when in ("pre", "post")]
    templates = {phase: hook(phase, phase) for phase in phases} | {
        "first": hook("first-{{ .Values.v }}", "pre-install,pre-upgrade", -1),
        "passing": hook("passing", "post-install,pre-upgrade,pre-delete", 1, "hook-succeeded"),
        "it": unplaced(config_map("it", v="{{ .Values.v }}")),
        "part": unplaced(config_map("part-{{ .Values.v }}")),
    }
    earlier = {}

    async def check_ran(*steps):
        pods = {pod["metadata"]["name"]: pod for pod in await tenant.all("Pod")}
        assert all(pod["status"]["phase"] == "Succeeded" for pod in pods.values())
        assert {name: moment(pods[name]) for name in earlier} == earlier, "a finished phase ran again"
        new = {name: pod for name, pod in pods.items() if name not in earlier}
        earlier.update({name: moment(pod) for name, pod in new.items()})
        new |= {name: obj for name, obj in (await deployed(tenant)).items() if name == "it"}
        assert sorted(new, key=lambda name: moment(new[name])) == list(steps)

    await tenant.until("ServiceAccount", "default")
    async with tenant.history("Pod") as changes:
        for version, step in ((1, "install"), (2, "upgrade")):
            files = blueprint(release("app", version), files={"chart": chart(**templates)})
            await tenant.put(installation("app", files))
            yield succeeded(tenant, "app")
            await check_accounts(chaos.cloud, tenant)
            assert (await uids(tenant)).keys() == {"it", f"part-{version}"}
            await check_ran(f"first-{version}", f"pre-{step}", "it", f"post-{step}")
        await tenant.delete("app")
        yield gone(tenant, "app")
    runs = Counter({pod["metadata"]["uid"]: name for name, pod in changes if pod}.values())
    assert runs.pop("passing") <= 3, "a hook ran again"
    assert set(runs.values()) == {1}, f"a hook ran again: {runs}"
    await check_ran("pre-delete", "post-delete")
    await check_nothing_is_left(chaos.cloud, tenant)


async def terraform(chaos, tenant, _):
    """Each apply meets a fault when it has created its resources and not yet written its state."""
    cloud = chaos.cloud

    async def kill_during_the_apply():
        await chaos.kill(TERRAFORM)

    async def kill_the_api_server():
        killing = asyncio.create_task(chaos.kill(API_SERVER))
        cloud.release(tenant)
        await killing

    async def end_in_an_outage():
        async with chaos.outage():
            cloud.release(tenant)
            await cloud.until_no_apply_runs()

    async def kill_before_the_state_is_stored():
        async with chaos.outage():
            cloud.release(tenant)
            await cloud.until_no_apply_runs()
            await chaos.kill(TERRAFORM)

    async def evict_the_pod():
        chaos.counts["eviction"] += 1
        for pod in await despite_restarts(lambda: tenant.all("Pod")):
            await despite_restarts(partial(tenant.delete, pod["metadata"]["name"], "Pod"))
            await gone(tenant, pod["metadata"]["name"], "Pod")

    async def strike(fault):
        try:
            await cloud.until_held(tenant)
            await fault()
        finally:
            cloud.release(tenant)
        await succeeded(tenant, "app")

    faults = [kill_during_the_apply, kill_before_the_state_is_stored]
    if chaos.is_long:
        faults += [kill_the_api_server, end_in_an_outage]
        faults += [evict_the_pod] if chaos.runner == "pod" else []
    for version in (1, 2):
        files = blueprint(cloud.item(tenant, "main", version))
        cloud.hold(tenant)
        await tenant.put(installation("app", files))
        yield strike(faults[chaos.draw(*range(len(faults)))])
        await check_accounts(cloud, tenant)
        assert versions_in(cloud, tenant) == [version] * RESOURCES
    await tenant.delete("app")
    yield destroyed_once_approved(cloud, tenant, "app")
    await check_nothing_is_left(cloud, tenant)


async def renames(chaos, tenant, _):
    """A root, its sub-Installation and that one's items are renamed at once, and keep what they hold."""
    cloud = chaos.cloud

    def shop(version):
        def moved(name):
            return {"movedFrom": f"{name}-1"} if version == 2 else {}

        database = blueprint(
            item(f"disk-{version}", config_map("data", v=str(version))) | moved("disk"),
            cloud.item(tenant, f"server-{version}", 1) | moved("server"),
            exports={"out": f'{{{{ deployitems["server-{version}"].v }}}}'},
        )
        files = blueprint(
            item("main", config_map("shop")),
            subinstallations=[child(f"db-{version}", database, exports={"out": "db"}) | moved("db")],
            exports={"out": "{{ dataobjects.db }}"},
        )
        return installation(f"shop-{version}", files, exports={"out": "shop"}, **moved("shop"))

    async def held():
        await check_accounts(cloud, tenant)
        items = {obj["metadata"]["uid"] for obj in await tenant.all("DeployItem")}
        return await uids(tenant), cloud.resources(tenant), items, await tenant.data("shop", "DataObject")

    async def renamed():
        await gone(tenant, "shop-1")
        await succeeded(tenant, "shop-2")

    await tenant.put(shop(1))
    yield succeeded(tenant, "shop-1")
    before = await held()
    assert versions_in(cloud, tenant) == [1] * RESOURCES
    await tenant.put(shop(2))
    if chaos.draw("as a tool that syncs from git", "by hand") != "by hand":
        await tenant.delete("shop-1")
    yield renamed()
    assert await held() == before
    assert await tenant.data("data") == {"v": "2"}
    assert len(await tenant.all("Installation")) == 2
    await tenant.delete("shop-2")
    yield destroyed_once_approved(cloud, tenant, "shop-2")
    await check_nothing_is_left(cloud, tenant)


async def fleet(chaos, tenant, _):
    """A rollout reaches the canary first, while one member leaves the Fleet and another joins it."""
    shown = config_map("{{ installation.name }}", v="{{ imports.v | string }}")
    template = {
        "blueprint": {"inline": {"filesystem": blueprint(item("main", shown), imports=["v"])}},
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
    }
    before = {}
    for version in (1, 2):
        members = ("canary", "stays", f"only-{version}")
        spec = {
            "template": template | {"values": {"v": version}},
            "onLeave": "delete",
            "members": [{"name": name, "labels": {"ring": name}} for name in members],
            "rollout": {"waves": [{"name": "canary", "matchLabels": {"ring": "canary"}}]},
        }
        await tenant.put(ours("Fleet", "app", spec=spec))
        yield succeeded(tenant, "app", kind="Fleet")
        await check_accounts(chaos.cloud, tenant)
        objects, now = await deployed(tenant), await uids(tenant)
        wanted = {f"app-{name}": {"v": str(version)} for name in members}
        assert {name: obj["data"] for name, obj in objects.items()} == wanted
        assert moment(objects["app-canary"]) < moment(objects["app-stays"])
        assert all(now.get(name, uid) == uid for name, uid in before.items())
        assert len(await tenant.all("Installation")) == len(members)
        before = now
    await tenant.delete("app", "Fleet")
    yield gone(tenant, "app", "Fleet")
    await check_nothing_is_left(chaos.cloud, tenant)


async def move(chaos, tenant, second):
    """A landscape moves to a second cluster, is updated there, and moves back. The command is killed too."""
    cloud, there = chaos.cloud, Tenant(second.plane, tenant.namespace)
    sides = {tenant: (chaos.proxy, chaos.kubeconfig), there: (second.proxy, second.kubeconfig)}

    def shop(version):
        inner = blueprint(cloud.item(tenant, "main", version))
        main = item("main", config_map("shop"), config_map(f"part-{version}"))
        return installation("shop", blueprint(main, subinstallations=[child("db", inner)]))

    async def is_active(side):
        root = await despite_restarts(lambda: side.get("Installation", "shop"))
        return root is not None and names.PAUSED not in root["metadata"].get("annotations", {})

    async def jobs(side):
        items = await despite_restarts(lambda: side.all("DeployItem"))
        return {obj["metadata"]["name"]: obj["status"]["jobID"] for obj in items}

    async def move_once(source, destination, writes):
        """Returns whether the move is complete. The command is killed after that many writes to one side."""
        flags = f"--kubeconfig={sides[source][1]}", f"--to-kubeconfig={sides[destination][1]}"
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "landscaper", "move", "-n", tenant.namespace, *flags),
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            killer = (
                [sides[chaos.rng.choice([source, destination])][0].after_writes(writes)] if writes else []
            )
            await until_first(process.wait(), *killer)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        errors = (await process.communicate())[1].decode()
        print(errors, end="", file=sys.stderr)
        assert "Traceback" not in errors
        chaos.counts["kill move"] += process.returncode < 0
        active = await is_active(source), await is_active(destination)
        assert active != (True, True)
        # A command that was stopped after its last write has nothing left to move.
        return process.returncode == 0 or active == (False, True)

    async def transfer(source, destination):
        before = await jobs(source)
        kills = [chaos.rng.randint(1, 12) for _ in range(3 if chaos.is_long else 1)]
        async with asyncio.timeout(PATIENCE):
            while not await move_once(source, destination, kills.pop() if kills else 0):
                pass
        await succeeded(destination, "shop")
        assert await jobs(destination) == before, "the move has run an item again"
        assert await jobs(source) == {}

    async def there_and_back():
        await transfer(tenant, there)
        await there.put(shop(2))
        await succeeded(there, "shop")
        await transfer(there, tenant)

    await tenant.put(shop(1))
    yield succeeded(tenant, "shop")
    await check_accounts(cloud, tenant)
    before = await uids(tenant)
    yield there_and_back()
    await check_accounts(cloud, tenant, there)
    assert await uids(tenant) == {"shop": before["shop"], "part-2": await tenant.uid("ConfigMap", "part-2")}
    assert versions_in(cloud, tenant) == [2] * RESOURCES
    await tenant.delete("shop")
    yield destroyed_once_approved(cloud, tenant, "shop")
    await check_nothing_is_left(cloud, tenant, there)


SCENARIOS = {scenario.__name__: scenario for scenario in (diamond, hooks, terraform, renames, fleet, move)}
