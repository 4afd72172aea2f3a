"""Reads the Secrets in which Helm records a release, so that an item can continue that release."""

import asyncio
import base64
import gzip
import io
import json
import zlib

from landscaper.sdk import BadInput, Cluster
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.manifests import Object, release_objects
from landscaper_deployers.helm.release import Release

_RECORD_SIZE_LIMIT = 64 * 2**20


async def recorded_by_helm(cluster: Cluster, config: HelmConfig) -> Release | None:
    """Returns the last revision that Helm has deployed, or else one that stands for its failed attempts."""
    secrets = await cluster.find("v1", "Secret", config.namespace, f"owner=helm,name={config.name}")
    records = {
        int(version): secret
        for secret in secrets
        if (version := secret["metadata"]["labels"].get("version", "")).isdecimal()
    }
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


def _objects_in(secret: Object, config: HelmConfig) -> tuple[Object, ...]:
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        record = json.loads(gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_RECORD_SIZE_LIMIT))
        hooks = (f"\n---\n# Source: {each['path']}\n{each['manifest']}\n" for each in record.get("hooks", ()))
        output = "".join([record.get("manifest", ""), *hooks]).encode()
    except (AttributeError, EOFError, KeyError, OSError, RecursionError, TypeError, ValueError, zlib.error):
        raise BadInput(
            f'`atomic` needs Helm\'s record of the release, but the Secret "{secret["metadata"]["name"]}" '
            f"is damaged or unpacks to more than {_RECORD_SIZE_LIMIT // 2**20} MiB"
        ) from None
    return release_objects(output, config.name, config.namespace)
