"""`Tenant` is one test's namespace on a real API server. Its methods wait on watches and never sleep."""

import asyncio
import functools
import json
import os
import re
import shlex
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import pytest

from landscaper.api import names
from landscaper.api.builtin import LEASE, content_of
from landscaper.api.meta.base import Key
from landscaper.base.tasks import stop
from landscaper.driver.cache import cached_landscape
from landscaper.engine.simulation.cluster import MODELS
from landscaper.kube.errors import ApiError, Invalid
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.informer import Informer
from landscaper.runtime.watch import selections_for, wait_until
from tests.launcher import landscaper_program

PATIENCE = int(os.environ.get("LANDSCAPER_TEST_PATIENCE", "120"))
# Go programs in the tests share the cores, and can spend memory on speed.
GO_SETTINGS = {"GOGC": "400", "GOMEMLIMIT": "1GiB", "GOMAXPROCS": "1"}
API_VERSIONS = {
    **dict.fromkeys(
        (
            "Installation",
            "DeployItem",
            "DeployItemPreview",
            "DataObject",
            "Target",
            "Context",
            "Source",
            "Module",
            "Fleet",
            "TargetSync",
            "ExportGrant",
            "Notification",
            "ComponentVersionOverwrites",
        ),
        names.API_VERSION,
    ),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
    "Job": "batch/v1",
    **dict.fromkeys(("Role", "RoleBinding"), "rbac.authorization.k8s.io/v1"),
    "Lease": "coordination.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
}


@dataclass
class Ran:
    status: int
    out: str
    err: str


async def run(*command, stdin=b"", **options):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=pipe, stdout=pipe, stderr=pipe, **options
    )
    try:
        async with asyncio.timeout(3 * PATIENCE):
            out, err = await process.communicate(stdin)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return Ran(process.returncode, out.decode(), err.decode())


async def landscaper(*arguments, **options):
    return await run(landscaper_program(), *arguments, **options)


def advised(text):
    """Returns the commands that a text advises."""
    return re.findall(r"`((?:landscaper|kubectl) [^`]*)`", text)


def message(obj):
    conditions = (obj or {}).get("status", {}).get("conditions", [])
    return next((each["message"] for each in conditions if each["type"] == "Ready"), "")


def phase(obj):
    return (obj or {}).get("status", {}).get("phase")


def is_observed(obj):
    return obj["status"].get("observedGeneration") == obj["metadata"]["generation"]


class Tenant:
    """Installations and items are named by path, like "shop/db"."""

    def __init__(self, plane, namespace):
        self.plane = plane
        self.client = plane.client
        self.namespace = namespace

    async def locate(self, kind_name, name=""):
        api_version, _, kind_name = kind_name.rpartition(":")
        kind = await self.client.kind(api_version or API_VERSIONS.get(kind_name, "v1"), kind_name)
        return kind, Key(
            self.namespace if kind.namespaced else "", functools.reduce(names.part_name, name.split("/"))
        )

    async def put(self, *objects):
        for obj in objects:
            kind, key = await self.locate(f"{obj['apiVersion']}:{obj['kind']}", obj["metadata"]["name"])
            stored = await self.client.apply(
                kind, obj | {"metadata": obj["metadata"] | key._asdict()}, "test"
            )
        return stored

    async def get(self, kind, name):
        return await self.client.get(*await self.locate(kind, name))

    async def uid(self, kind, name):
        return (await self.get(kind, name))["metadata"]["uid"]

    async def data(self, name, kind="ConfigMap"):
        return (await self.get(kind, name)).get("data")

    async def exported(self, key):
        """Returns a DataObject's value, which is in a Secret if it is sensitive."""
        stored = await self.get("DataObject", key)
        if "secretRef" not in stored:
            return stored["data"]
        return json.loads(content_of(await self.get("Secret", stored["secretRef"]["name"]))["value"])

    async def all(self, kind):
        return await self.client.list_all((await self.locate(kind))[0], self.namespace)

    async def patch(self, kind, name, patch, **options):
        return await self.client.patch(*await self.locate(kind, name), patch, **options)

    async def annotate(self, name, annotation, value, kind="Installation"):
        return await self.patch(kind, name, {"metadata": {"annotations": {annotation: value}}})

    async def annotate_as(self, user, kind, name, annotations):
        """Annotates as an administrator of that name."""
        pairs = (f"{key}={value}" for key, value in annotations.items())
        as_user = f"--as={user}", "--as-group=system:masters"
        ran = await self.kubectl("annotate", kind, name, *pairs, *as_user, "--overwrite")
        assert ran.status == 0, ran.err

    async def delete(self, name, kind="Installation"):
        await self.client.delete(*await self.locate(kind, name))

    async def uninstall(self, name, kind="Installation"):
        """Deletes the object, approves the loss of its data if it asks, and waits until it is gone."""
        await self.delete(name, kind)
        await self.approve_deletion(name, kind)
        await self.gone(name, kind)

    async def approve_deletion(self, name, kind="Installation"):
        """Returns without an approval if the deletion needs none."""

        def request(obj):
            approval = obj and obj.get("status", {}).get("pendingApproval")
            return approval if approval and approval["reason"] == "Deletion" else None

        if approval := request(await self.until(kind, name, lambda obj: not obj or request(obj))):
            await self.annotate(name, names.APPROVE, approval["id"], kind)

    async def runs(self, *paths):
        return [
            (await self.get("Installation", path))["status"].get("run", {}).get("number", 0) for path in paths
        ]

    async def job_id(self, path):
        return (await self.get("DeployItem", path))["status"]["jobID"]

    async def holds(self, name, **data):
        """Waits for a ConfigMap to have this data."""
        return await self.until("ConfigMap", name, lambda obj: obj and obj.get("data", {}) == data)

    async def until(self, kind, name, holds=bool):
        place, last = await self.locate(kind, name), [None]

        def check(seen):
            last[0] = seen.get(place)
            return None if holds(last[0]) else "not yet"

        # A watch takes a connection of its own, so look first.
        with suppress(ApiError):
            if not check({place: await self.client.get(*place)}):
                return last[0]
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await wait_until(self.client, selections_for([place]), check, lambda _: None)
                return last[0]
        pytest.fail(f"{kind} {name} never got there: {last[0] and last[0].get('status', last[0])}")

    async def refuses(self, kind, name):
        """Waits until admission denies updates of an object. No event tells when a rule takes effect."""
        place, change = await self.locate(kind, name), {"metadata": {"labels": {"trial": "yes"}}}
        async with asyncio.timeout(PATIENCE):
            with suppress(Invalid):
                while True:
                    await self.client.dry_run().patch(*place, change)
                    await asyncio.sleep(0.1)

    async def gone(self, name, kind="Installation"):
        await self.until(kind, name, lambda obj: obj is None)

    async def says(self, name, text, in_phase=None, kind="Installation"):
        """Returns the whole message."""

        def holds(obj):
            return obj and is_observed(obj) and text in message(obj) and in_phase in (None, phase(obj))

        return message(await self.until(kind, name, holds))

    async def fails(self, name, text, kind="Installation"):
        return await self.says(name, text, "Failed", kind)

    async def approve(self, name):
        waiting = await self.until("Installation", name, lambda obj: "pendingApproval" in obj["status"])
        await self.annotate(name, names.APPROVE, waiting["status"]["pendingApproval"]["id"])

    async def succeeded(self, *paths, kind="Installation"):
        subjects = [(MODELS[kind], (await self.locate(kind, path))[1]) for path in paths]
        # A status may be out of date, so the engine has the last word. Its dozen watches are a last resort.
        for path in paths:
            await self.until(kind, path, lambda obj: phase(obj) == "Succeeded" and is_observed(obj))
        async with cached_landscape(self.client, self.namespace, live=False) as listed:
            if await listed.have_succeeded(subjects):
                return
        await self._wait_for_cache(lambda cache, _: cache.have_succeeded(subjects))

    async def at_rest(self):
        await self._wait_for_cache(lambda cache, count: cache.is_at_rest(count))

    async def deploy(self, *objects):
        await self.put(*objects)
        for kind in {obj["kind"] for obj in objects} & {"Installation", "Module", "Fleet"}:
            await self.succeeded(
                *(obj["metadata"]["name"] for obj in objects if obj["kind"] == kind), kind=kind
            )

    async def _wait_for_cache(self, holds):
        async with cached_landscape(self.client, self.namespace) as cache:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    async for count in cache.watch:
                        if await holds(cache, count):
                            return
            states = {
                each.path: (each.status.phase, each.status.message) for each in cache.installations.values()
            }
        pytest.fail(f"the landscape never got there: {states}")

    @asynccontextmanager
    async def history(self, kind_name):
        """Collects (name, object or None) for every change, in the order in which they were stored."""
        changes, arrived = [], asyncio.Event()
        kind, _ = await self.locate(kind_name)

        def note(key, obj):
            changes.append((key.name, obj))
            arrived.set()

        informer = Informer(self.client, kind, note, self.namespace)
        task = asyncio.create_task(informer.run())
        try:
            await informer.synced.wait()
            yield changes
            final = {
                obj["metadata"]["name"]: obj["metadata"]["resourceVersion"]
                for obj in await self.all(kind_name)
            }
            async with asyncio.timeout(PATIENCE):
                while not _has_reached(dict(changes), final):
                    arrived.clear()
                    await arrived.wait()
        finally:
            await stop([task])

    async def kill(self, process_name):
        """With kill -9. The Lease goes too, so that its successor need not wait."""
        await self.plane.processes[process_name].stop(grace=0)
        await self.client.delete(LEASE, Key(HOME_NAMESPACE, f"landscaper-{process_name}"))

    async def restart(self, process_name):
        await self.kill(process_name)
        await self.plane.processes[process_name].start()

    async def cli(self, *arguments, **options):
        return await landscaper(
            "--kubeconfig", self.plane.kubeconfig, "-n", self.namespace, *arguments, **options
        )

    async def follow(self, command):
        """Runs an advised command as it is shown, for a user whose context has another namespace."""
        program, *arguments = shlex.split(command)
        if program == "kubectl":
            start = self.plane.tools / program, f"--cache-dir={self.plane.folder / program}"
        else:
            start = (landscaper_program(),)
        ran = await run(*start, "--kubeconfig", self.plane.kubeconfig, *arguments)
        assert ran.status == 0, (command, ran)
        return ran

    async def kubectl(self, *arguments, **options):
        cache = f"--cache-dir={self.plane.folder / 'kubectl'}"
        connection = "--kubeconfig", self.plane.kubeconfig, cache, "-n", self.namespace
        return await run(self.plane.tools / "kubectl", *connection, *arguments, **options)


def _has_reached(latest, final):
    seen = {name: int(obj["metadata"]["resourceVersion"]) for name, obj in latest.items() if obj}
    return seen.keys() == final.keys() and all(seen[name] >= int(version) for name, version in final.items())
