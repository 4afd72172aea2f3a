"""Reads the Secrets in which Helm records a release, so that an item can continue that release."""

import asyncio
import base64
import gzip
import io
import json
import zlib

from landscaper.sdk import BadInput, Cluster, Job
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.manifests import Object, manifests_of, release_objects
from landscaper_deployers.helm.release import Release

_TAKEN_OVER = "takenOver"
_RECORD_SIZE_LIMIT = 64 * 2**20


async def recorded_by_helm(cluster: Cluster, config: HelmConfig) -> Release | None:
    """Returns the last revision that Helm has deployed, or else one that stands for its failed attempts."""
    records = await _records(cluster, *_place_of_records(config))
    statuses = {revision: secret["metadata"]["labels"].get("status") for revision, secret in records.items()}
    if not records or statuses[max(records)] == "uninstalled":
        return None
    deployed = max((revision for revision in records if statuses[revision] == "deployed"), default=0)
    has_objects = bool(deployed) and config.options_for(upgrade=True).atomic
    return Release(
        inputs="",
        name=config.name,
        namespace=config.namespace,
        upgrade=deployed > 1,
        revision=deployed,
        last_revision=max(records),
        objects=await asyncio.to_thread(_objects_in, records[deployed], config) if has_objects else (),
        has_objects=has_objects,
        installed=bool(deployed),
    )


def is_newly_taken_over(cluster: Cluster) -> bool:
    return cluster.notes.get(_TAKEN_OVER) is True


async def take_over_from_flux(job: Job[HelmConfig], cluster: Cluster) -> None:
    if (flux := job.config.take_over_from) and cluster.is_new and await flux.handed_over(job, "HelmRelease"):
        cluster.notes[_TAKEN_OVER] = True


async def adopt_taken_over(cluster: Cluster, config: HelmConfig) -> None:
    """Has the item own what Helm has installed for Gardener's deployer or for Flux."""
    if is_newly_taken_over(cluster):
        records = await _records(cluster, *_place_of_records(config))
        deployed = [
            each for each in records.values() if each["metadata"]["labels"].get("status") == "deployed"
        ]
        for record in (*deployed, records[max(records)]) if records else ():
            objects = await asyncio.to_thread(_objects_in, record, config)
            await cluster.adopt(manifests_of(objects), config.namespace)
        cluster.notes[_TAKEN_OVER] = list(_place_of_records(config))
        await cluster.save()


async def discard_taken_over_records(cluster: Cluster) -> None:
    """Helm's records stay until the uninstall, as they are the way back to the other tool."""
    if release := cluster.notes.get(_TAKEN_OVER):
        for record in (await _records(cluster, *release)).values():
            await cluster.discard(record, release[1])


def _place_of_records(config: HelmConfig) -> tuple[str, str]:
    return config.name, config.storage_namespace or config.namespace


async def _records(cluster: Cluster, name: str, namespace: str) -> dict[int, Object]:
    secrets = await cluster.find("v1", "Secret", namespace, f"owner=helm,name={name}")
    versions = ((secret["metadata"]["labels"].get("version", ""), secret) for secret in secrets)
    return {int(version): secret for version, secret in versions if version.isdecimal()}


def _objects_in(secret: Object, config: HelmConfig) -> tuple[Object, ...]:
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        record = json.loads(gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_RECORD_SIZE_LIMIT))
        hooks = (f"\n---\n# Source: {each['path']}\n{each['manifest']}\n" for each in record.get("hooks", ()))
        output = "".join([record.get("manifest", ""), *hooks]).encode()
    except (AttributeError, EOFError, KeyError, OSError, RecursionError, TypeError, ValueError, zlib.error):
        raise BadInput(
            f'Helm\'s record of the release is needed, but the Secret "{secret["metadata"]["name"]}" '
            f"is damaged or unpacks to more than {_RECORD_SIZE_LIMIT // 2**20} MiB"
        ) from None
    return release_objects(output, config.name, config.namespace)
