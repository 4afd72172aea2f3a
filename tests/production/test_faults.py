"""Installs, updates and deletes a landscape while processes die and requests fail.

LANDSCAPER_FAULTS is how many faults are injected, and LANDSCAPER_FAULT_SEED chooses them.
"""

import asyncio
import os
import random
from collections import Counter
from contextlib import suppress

from landscaper.api.meta.base import Key
from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError
from landscaper.runtime.tasks import stop
from landscaper.sandbox.components import component
from landscaper.sandbox.control_plane import control_plane, wait_until_serving
from landscaper.sandbox.identities import create_identities, kubeconfig_of, write_kubeconfig
from tests.builders import (
    admin_account,
    blueprint,
    chart,
    child,
    config_map,
    data_object,
    installation,
    item,
    kube,
    target,
    typed_item,
    unplaced,
)
from tests.production.proxy import FAULTS, proxy_for
from tests.tenant import Tenant

WANTED = int(os.environ.get("LANDSCAPER_FAULTS", "16"))
SEED = int(os.environ.get("LANDSCAPER_FAULT_SEED", "1"))
IS_LONG = WANTED > 50
DEPLOYERS = ("manifest", "helm", *["terraform"] * IS_LONG)
AFTER = {"left": ["base"], "right": ["base"], "join": ["left", "right"], "last": ["join"]}


def landscape():
    """A diamond inside a parent, and a root behind it. All pass the version on, and `base` renames a part."""

    def node(name, *more, imports=("v",), **exports):
        shown = config_map(name, **{each: f"{{{{ imports.{each} | string }}}}" for each in imports})
        return blueprint(
            item("main", shown),
            *more,
            imports=imports,
            exports={"out": f"{{{{ imports.{imports[0]} }}}}"} | exports,
        )

    templates = chart(it=unplaced(config_map("right", v="{{ .Values.v }}")))
    release = typed_item(
        "helm", source={"path": "chart"}, namespace="faults", values={"v": "{{ imports.v }}"}
    )
    release["config"]["name"] = "right"
    module = 'variable "v" {}\nresource "terraform_data" "it" { input = var.v }'
    state = typed_item(
        "terraform", "state", files={"main.tf": module}, variables={"v": "{{ imports.v }}"}
    ) | {"target": None}
    parts = [
        child(
            "join",
            node("join", imports=("left", "right")),
            imports={"left": "left", "right": "right"},
            exports={"out": "join"},
        ),
        child("left", node("left", *[state] * IS_LONG), imports={"v": "base"}, exports={"out": "left"}),
        child(
            "right",
            blueprint(release, imports=["v"], exports={"out": "{{ imports.v }}"}, files={"chart": templates}),
            imports={"v": "base"},
            exports={"out": "right"},
        ),
        child(
            "base",
            node(
                "base", item("part-{{ imports.v }}", config_map("part-{{ imports.v }}"), config_map("moving"))
            ),
            imports={"v": "v"},
            exports={"out": "base"},
        ),
    ]
    parent = blueprint(imports=["v"], exports={"out": "{{ dataobjects.join }}"}, subinstallations=parts)
    return (
        installation("diamond", parent, imports={"v": "version"}, exports={"out": "diamond"}),
        installation("last", node("last"), imports={"v": "diamond"}),
    )


class Chaos:
    def __init__(self, plane, proxy, processes):
        self.plane, self.proxy, self.processes = plane, proxy, processes
        self.kills = []
        self.rng = random.Random(SEED)
        self._deck = []

    @property
    def injected(self):
        return Counter([*self.kills, *self.proxy.inflicted])

    async def keep_running(self, process):
        """As a kubelet would, also when it has given up its Lease."""
        while True:
            await process.start()
            with suppress(BadInput):
                await process.fail_when_ended()

    async def inject(self, count):
        """From a shuffled deck, so that a short run has every kind too."""
        for _ in range(count):
            if not self._deck:
                self._deck = [*FAULTS, *FAULTS, *self.processes, "kube-apiserver"]
                self.rng.shuffle(self._deck)
            await asyncio.sleep(self.rng.uniform(0, 0.15))
            if (fault := self._deck.pop()) in FAULTS:
                self.proxy.arm(fault)
                continue
            self.kills.append(f"kill {fault}")
            await (self.processes | self.plane.processes)[fault].stop(grace=0)
            if fault == "kube-apiserver":
                await self.plane.processes[fault].start()
                await wait_until_serving(self.plane.client)


def check_order(changes):
    """By resource versions, as `changes` may lack states that passed while the API server was down."""
    first_seen = {}
    for name, obj in changes:
        if obj and name in {"base", *AFTER}:
            assert len(set(obj["data"].values())) == 1, f"{name} ran on mixed inputs"
            (version,) = set(obj["data"].values())
            first_seen.setdefault((name, version), int(obj["metadata"]["resourceVersion"]))
    for (name, version), moment in first_seen.items():
        assert all(first_seen[earlier, version] < moment for earlier in AFTER.get(name, ()))


async def test_faults_leave_no_orphan_no_duplicate_and_nothing_out_of_order(tmp_path):
    async with control_plane(tmp_path) as plane, proxy_for(plane) as proxy:
        tenant = Tenant(plane, "faults")
        await create_identities(plane, DEPLOYERS)
        await tenant.put(kube("v1", "Namespace", "faults"), *admin_account("faults", "deployer"))
        await write_kubeconfig(plane, Key("faults", "deployer"), kubeconfig_of(plane, "target"))
        for file in kubeconfig_of(plane, "").iterdir():
            file.write_text(proxy.redirect(file.read_text()))
        await tenant.put(target("cluster", {"kubeconfig": kubeconfig_of(plane, "target").read_text()}))
        commands = [("controller",), *(("deployer", name) for name in DEPLOYERS)]
        processes = [component(plane, *command, "--lease-duration=3s") for command in commands]
        chaos = Chaos(plane, proxy, {process.name: process for process in processes})
        keepers = [asyncio.create_task(chaos.keep_running(process)) for process in processes]
        try:
            version = 0
            while chaos.injected.total() < WANTED:
                version = await install_update_and_delete(tenant, chaos, version)
        finally:
            await stop(keepers)
            await asyncio.gather(*(process.stop() for process in processes))
        print(chaos.injected.total(), dict(chaos.injected))
        assert not [
            line
            for process in processes
            for line in process.log.read_text().splitlines()
            if "Traceback" in line
        ]


async def install_update_and_delete(tenant, chaos, version):
    async def uids():
        return {obj["metadata"]["name"]: obj["metadata"]["uid"] for obj in await tenant.all("ConfigMap")}

    async with tenant.history("ConfigMap") as changes:
        before = {}
        for step in range(version + 1, version + 3):
            await tenant.put(data_object("version", step), *landscape())
            await chaos.inject(7)
            await tenant.succeeded("diamond", "last")
            await tenant.at_rest()
            now = await uids()
            assert now.keys() == {"kube-root-ca.crt", "base", *AFTER, "moving", f"part-{step}"}
            assert all(now.get(name, uid) == uid for name, uid in before.items())
            assert await tenant.data("last") == {"v": str(step)}
            assert (len(await tenant.all("Installation")), len(await tenant.all("DeployItem"))) == (
                6,
                6 + IS_LONG,
            )
            assert await tenant.runs("diamond/join", "last") == [step - version] * 2
            before = now
    check_order(changes)

    async def inject_until_gone():
        await chaos.inject(7)
        await tenant.gone("diamond")

    for name in ("diamond", "last"):
        await tenant.delete(name)
    deleting = asyncio.create_task(inject_until_gone())
    while not deleting.done():
        # A list shows one moment, while a watch that starts again cannot tell what went first.
        with suppress(ApiError):
            left = (await uids()).keys()
            assert all(earlier in left for name in left for earlier in AFTER.get(name, ()))
        await asyncio.wait([deleting], timeout=0.02)
    await deleting
    assert (await uids()).keys() == {"kube-root-ca.crt"}
    for kind in ("Installation", "DeployItem", "Secret", "Lease"):
        assert await tenant.all(kind) == []
    assert [obj["metadata"]["name"] for obj in await tenant.all("DataObject")] == ["version"]
    return version + 2
