"""Runs one scenario with the real `helm` and with Landscaper, and records what each does to the cluster.

A scenario is a coroutine that takes a `Side`. The two records must be equal once `INTENDED` is taken out.
"""

import base64
import json
import os
import re
import tempfile
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from pathlib import Path

from landscaper.api import names
from landscaper.base.tasks import concurrently
from landscaper.base.values import merged
from landscaper.formats.folders import Folder
from landscaper.sources.blueprint_folders import packed_folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import blueprint, installation, typed_item
from tests.tenant import GO_SETTINGS, PATIENCE, run

HOOK = "helm.sh/hook"
RBAC = "rbac.authorization.k8s.io/v1"
KINDS = (
    *("ConfigMap", "Secret", "ServiceAccount", "Service", "Pod", "Job", "Deployment", "DaemonSet"),
    *("Role", "RoleBinding", f"{RBAC}:ClusterRole", f"{RBAC}:ClusterRoleBinding"),
    *("Namespace", "CustomResourceDefinition", "apiregistration.k8s.io/v1:APIService"),
)
_HOOK_KINDS = ("ConfigMap", "ServiceAccount", "Pod", "Job")
_FLAGS = {"atomic": "--rollback-on-failure", "wait": "--wait"}


def _without_our_marks(obj):
    annotations = obj["metadata"].get("annotations", {})
    ours = [key for key in annotations if key in (names.ITEM, names.KEPT) or key.startswith(names.SHARED_BY)]
    return merged(obj, {"metadata": {"labels": {names.MANAGED: None}, "annotations": dict.fromkeys(ours)}})


def _unless_helms_record(obj):
    return None if obj.get("type") == "helm.sh/release.v1" else obj


# Each key must be a row of the guide's table of differences.
INTENDED = {"Labels and annotations": _without_our_marks, "The record of a release": _unless_helms_record}


async def helm(plane, home, *arguments):
    environment = GO_SETTINGS | {"HOME": str(home), "KUBECONFIG": str(plane.kubeconfig), "PATH": os.defpath}
    return await run(plane.tools / "helm", *arguments, cwd=home, env=environment)


class Side(ABC):
    """One tool with the namespace that it installs into, which `place` is the Tenant of."""

    def __init__(self, place, home, kinds=KINDS, whole_cluster=False):
        """Without `whole_cluster`, an object counts if the namespace holds it or is part of its name."""
        self.place = place
        self.namespace = place.namespace
        self.home = home
        self.kinds = kinds
        self.whole_cluster = whole_cluster
        self._record = {}
        self._there_before = set()

    @abstractmethod
    async def deploy(self, chart, values=None, name="release", fails=False, **options):
        """Installs or upgrades. `chart` is a folder or an archive, and `options` are keys of `_FLAGS`."""

    @abstractmethod
    async def uninstall(self, name="release"): ...

    def folder(self, files):
        """Writes a chart into a new folder."""
        chart = Path(tempfile.mkdtemp(dir=self.home), "chart")
        write_folder(Folder.from_inline(files), chart)
        return chart

    async def package(self, chart, into=None):
        into = into or Path(tempfile.mkdtemp(dir=self.home))
        ran = await helm(self.place.plane, self.home, "package", chart, "--destination", into)
        assert ran.status == 0, ran.err
        return Path(ran.out.strip().rpartition(" ")[2])

    async def observe(self, step):
        self._record[step] = {
            self._neutral(name): self._neutral(content)
            for name, obj in (await self._objects()).items()
            if name not in self._there_before and (content := _comparable(obj))
        }

    async def play(self, scenario):
        """Returns the objects at each step that the scenario has observed, and the order of the hooks."""
        self._there_before = set(await self._objects())
        async with AsyncExitStack() as stack:
            histories = [await stack.enter_async_context(self.place.history(kind)) for kind in _HOOK_KINDS]
            await scenario(self)
        order = _in_order(obj for changes in histories for _, obj in changes if obj)
        return self._record | {"order": self._neutral(order)}

    async def _objects(self):
        async def of_kind(kind_name):
            kind, key = await self.place.locate(kind_name)
            return await self.place.client.list_all(kind, "" if self.whole_cluster else key.namespace)

        found = {
            f"{obj['kind']} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}": obj
            for objects in await concurrently(of_kind, self.kinds)
            for obj in objects
            if not _is_made_by_kubernetes(obj)
        }
        return {name: obj for name, obj in found.items() if self.whole_cluster or self.namespace in name}

    def _neutral(self, value):
        return json.loads(json.dumps(value).replace(self.namespace, "NAMESPACE"))


class WithHelm(Side):
    async def deploy(self, chart, values=None, name="release", fails=False, **options):
        with tempfile.NamedTemporaryFile("w", dir=self.home) as file:
            json.dump(values or {}, file)
            file.flush()
            flags = [_FLAGS[option] for option in options]
            ran = await self._helm(
                "upgrade", name, chart, "--install", "--reset-values", "-f", file.name, *flags
            )
        assert bool(ran.status) == fails, ran.err

    async def uninstall(self, name="release"):
        ran = await self._helm("uninstall", name, "--wait")
        assert ran.status == 0, ran.err

    async def _helm(self, *arguments):
        return await helm(
            self.place.plane, self.home, *arguments, "-n", self.namespace, f"--timeout={PATIENCE}s"
        )


class WithLandscaper(Side):
    def __init__(self, tenant, *arguments, target="cluster", **options):
        super().__init__(*arguments, **options)
        self._tenant = tenant
        self._target = target

    async def deploy(self, chart, values=None, name="release", fails=False, **options):
        config = {"name": name, "namespace": self.namespace, "values": values or {}}
        config["helmDeploymentConfig"] = {"install": options, "upgrade": options}
        if chart.is_dir():
            item = typed_item("helm", source={"path": chart.name}) | {"config": config}
            (chart.parent / "blueprint.yaml").write_text(blueprint(item)["blueprint.yaml"])
            files = packed_folder(chart.parent).to_inline()
        else:
            config["chart"] = {"archive": {"raw": base64.b64encode(chart.read_bytes()).decode()}}
            files = blueprint(typed_item("helm") | {"config": config})
        await self._tenant.put(installation(name, files, target=self._target))
        await (self._tenant.fails(name, "") if fails else self._tenant.succeeded(name))

    async def uninstall(self, name="release"):
        await self._tenant.uninstall(name)


def _is_made_by_kubernetes(obj):
    metadata = obj["metadata"]
    return (
        (obj["kind"], metadata["name"]) in (("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default"))
        or "ownerReferences" in metadata
        or "kube-aggregator.kubernetes.io/automanaged" in metadata.get("labels", {})
    )


def _comparable(obj):
    """Leaves out the intended differences, and what the cluster allocates or reports."""
    for explain in INTENDED.values():
        if not (obj := explain(obj)):
            return None
    metadata = obj["metadata"]
    text = re.sub(r"kube-api-access-\w+", "kube-api-access", json.dumps(obj).replace(metadata["uid"], "UID"))
    allocated = {"spec": {"clusterIP": None, "clusterIPs": None}} if obj["kind"] == "Service" else {}
    obj = merged(json.loads(text), {"status": None} | allocated)
    unstable = ("creationTimestamp", "generation", "managedFields", "resourceVersion")
    return obj | {
        "metadata": {key: value for key, value in obj["metadata"].items() if value and key not in unstable}
    }


def _in_order(versions):
    """Returns when each hook was created and when it ended, and when the plain ConfigMap `it` changed."""
    events, latest = [], {}
    for obj in sorted(versions, key=lambda obj: int(obj["metadata"]["resourceVersion"])):
        metadata, status = obj["metadata"], obj.get("status", {})
        subject = f"{obj['kind']} {metadata['name']}"
        if subject == "ConfigMap it":
            event = f"it is {obj['data']['v']}"
        elif HOOK in metadata.get("annotations", {}):
            ended = status.get("phase") in ("Succeeded", "Failed") or status.get("completionTime")
            event = f"{subject} {'ended' if ended else 'created'}"
        else:
            continue
        if latest.get(metadata["uid"]) != event:
            latest[metadata["uid"]] = event
            events.append(event)
    return events
