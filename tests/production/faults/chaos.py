"""Runs a Landscaper behind a proxy, kills its processes and makes its requests fail."""

import asyncio
import json
import os
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from landscaper.api.builtin import LEASE
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.base.tasks import stop
from landscaper.kube.client import key_of
from landscaper.kube.errors import ApiError
from landscaper.sandbox.components import component, create_identities, kubeconfig_of, write_kubeconfig
from landscaper.sandbox.control_plane import wait_until_serving
from landscaper.sandbox.tools import terraform_settings
from tests.builders import admin_account, kube, target
from tests.production.faults.cloud import Cloud
from tests.production.faults.node import Node
from tests.production.proxy import FAULTS, proxy_for
from tests.tenant import PATIENCE, Tenant

TERRAFORM, API_SERVER = "deployer-terraform", "kube-apiserver"
SPARE_NAMESPACE = "spare"
_DEPLOYERS = ("manifest", "helm", "terraform")
_LEASE_SECONDS = 12


class Chaos:
    def __init__(self, plane, proxy, cloud, seed, is_long, runner):
        self.plane, self.proxy, self.is_long = plane, proxy, is_long
        self.cloud, self.runner = cloud, runner
        self.rng = random.Random(seed)
        self.kubeconfig = kubeconfig_of(plane, "admin")
        """An administrator's kubeconfig that leads through the proxy."""
        self.counts = Counter()
        """The faults that the proxy does not count."""
        flag = f"--lease-duration={_LEASE_SECONDS}s"
        commands = [("controller",), ("deployer", "manifest"), ("deployer", "helm")]
        made = [component(plane, *command, flag) for command in commands]
        environment = {"TMPDIR": str(cloud.disk), "LANDSCAPER_TERRAFORM_RUNNER": runner}
        pods = f"--pod-settings={json.dumps(_pod_settings(plane))}"
        made.append(component(plane, "deployer", "terraform", flag, pods, environment=environment))
        self.processes = {process.name: process for process in made}
        self._decks = defaultdict(list)
        self._turns = defaultdict(asyncio.Lock)

    @property
    def inflicted(self):
        return self.counts + Counter(map(str, self.proxy.inflicted))

    def draw(self, *cards):
        """Draws from a shuffled deck of these cards, so that each comes up before any comes up again."""
        deck = self._decks[cards]
        deck += [] if deck else self.rng.sample(cards, len(cards))
        return deck.pop()

    async def tenant(self, namespace):
        tenant = Tenant(self.plane, namespace)
        cluster = target("cluster", {"kubeconfig": self.kubeconfig.read_text()})
        await tenant.put(kube("v1", "Namespace", namespace), cluster)
        return tenant

    async def keep_running(self, process):
        """As a kubelet would, also when it has given up its Lease."""
        while True:
            async with self._turns[process.name]:
                await process.start()
            with suppress(BadInput):
                await process.fail_when_ended()

    @asynccontextmanager
    async def injecting(self, most, gap):
        """Inflicts a fault about every `gap` writes, so that none is spent on an idle landscape."""
        requests = FAULTS * (5 if self.is_long else 2)
        cards, running = (*requests, *self.processes, API_SERVER, *["outage"] * self.is_long), []

        async def inject():
            for _ in range(most):
                await self.proxy.after_writes(self.rng.randint(1, 2 * gap))
                if (fault := self.draw(*cards)) in FAULTS:
                    self.proxy.arm(fault)
                else:
                    running.append(asyncio.create_task(self.inflict(fault)))

        injector = asyncio.create_task(inject())
        try:
            yield
        finally:
            await stop([injector])
            self.proxy.armed.clear()
            await asyncio.gather(*running)

    async def inflict(self, fault):
        if fault != "outage":
            return await self.kill(fault)
        async with self.outage():
            # The longest makes every process give up its Lease.
            await asyncio.sleep(self.draw(1, 3, _LEASE_SECONDS))
        return None

    @asynccontextmanager
    async def outage(self):
        async with self._turns["outage"]:
            self.counts["outage"] += 1
            self.proxy.is_down = True
            self.proxy.cut_watches()
            try:
                yield
            finally:
                self.proxy.is_down = False

    async def kill(self, name):
        process = (self.processes | self.plane.processes)[name]
        async with self._turns[name]:
            if not process.pid:
                return
            self.counts[f"kill {name}"] += 1
            await process.stop(grace=0)
            if name == API_SERVER:
                await process.start()
                await wait_until_serving(self.plane.client)
            else:
                await despite_restarts(lambda: self._shorten_leases(name))

    async def _shorten_leases(self, killed):
        """Lets a dead process's Leases expire soon. Short ones for all would be lost on a busy machine."""
        prefixes = (f"landscaper-{killed}", *["lock-tfstate-"] * (killed == TERRAFORM))
        for lease in await self.plane.client.list_all(LEASE, ""):
            if key_of(lease).name.startswith(prefixes):
                await self.plane.client.patch(LEASE, key_of(lease), {"spec": {"leaseDurationSeconds": 1}})


def _pod_settings(plane):
    variables = {
        "PATH": f"{plane.tools}:{os.environ['PATH']}",
        "TF_CLI_CONFIG_FILE": str(terraform_settings(plane.tools)),
    }
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return {"image": "none", "env": env, "spareNamespace": SPARE_NAMESPACE}


@asynccontextmanager
async def chaos_in(new_plane, folder, seed, is_long, runner):
    async with AsyncExitStack() as cleanup:
        # Providers listen on sockets in this folder, and pytest's folders are too deep for a socket's path.
        disk = Path(cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        plane = await cleanup.enter_async_context(new_plane(simulated_node=False))
        cleanup.push_async_callback(stop, [asyncio.create_task(Node(plane, disk).run())])
        await Tenant(plane, SPARE_NAMESPACE).put(kube("v1", "Namespace", SPARE_NAMESPACE))
        proxy = await cleanup.enter_async_context(proxy_for(plane))
        await create_identities(plane, _DEPLOYERS)
        await write_admin_kubeconfig(plane, kubeconfig_of(plane, "admin"))
        for file in kubeconfig_of(plane, "").iterdir():
            file.write_text(proxy.redirect(file.read_text()))
        chaos = Chaos(plane, proxy, Cloud(folder, disk), seed, is_long, runner)
        processes = chaos.processes.values()
        keepers = [asyncio.create_task(chaos.keep_running(process)) for process in processes]
        try:
            yield chaos
        finally:
            await stop(keepers)
            await asyncio.gather(*(process.stop() for process in processes))
        lines = [line for process in processes for line in process.log.read_text().splitlines()]
        assert not [line for line in lines if "Traceback" in line]


async def write_admin_kubeconfig(plane, file):
    await Tenant(plane, "default").put(*admin_account("default", "faults"))
    await write_kubeconfig(plane, Key("default", "faults"), file)


async def despite_restarts(work):
    """Repeats a step of the test itself that fails because the API server has been killed."""
    async with asyncio.timeout(3 * PATIENCE):
        while True:
            with suppress(ApiError):
                return await work()
            await asyncio.sleep(0.2)
