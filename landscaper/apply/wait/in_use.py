"""Delays the deletion of a ClusterClass, and of the templates that go with it, while a Cluster uses it."""

from collections.abc import Collection, Mapping

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.errors import listed_briefly
from landscaper.kube.client import Client
from landscaper.kube.errors import Forbidden
from landscaper.runtime.watch import Located, Progress, Selection, wait_until

_CLUSTER_API = "cluster.x-k8s.io"


async def wait_until_unused(client: Client, to_delete: Collection[Located], progress: Progress) -> None:
    classes = {
        key: kind for kind, key in to_delete if (kind.group, kind.name) == (_CLUSTER_API, "ClusterClass")
    }
    if not classes:
        return
    clusters = Kind(next(iter(classes.values())).api_version, "Cluster", "clusters")
    also_deleted = {key for kind, key in to_delete if (kind.group, kind.name) == (_CLUSTER_API, "Cluster")}

    def check(seen: Mapping[Located, Json]) -> str | None:
        users = {
            str(key): used
            for (_, key), obj in seen.items()
            if (used := _class_of(obj)) in classes and key not in also_deleted
        }
        if not users:
            return None
        return f"the ClusterClass {min(users.values())} is used by {listed_briefly(sorted(users))}"

    namespaces = {""}
    try:
        await client.list_all(clusters, "", {"fieldSelector": "metadata.name=-"})
    except Forbidden:
        namespaces = {key.namespace for key in classes}
    await wait_until(client, [Selection(clusters, namespace) for namespace in namespaces], check, progress)


def _class_of(cluster: Json) -> Key:
    topology = cluster.get("spec", {}).get("topology", {})
    reference = topology.get("classRef") or {
        "name": topology.get("class"),
        "namespace": topology.get("classNamespace"),
    }
    return Key(reference.get("namespace") or cluster["metadata"]["namespace"], reference.get("name") or "")
