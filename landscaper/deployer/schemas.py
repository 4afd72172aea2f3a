"""Publishes the schema of a deployer's configuration, which `plan` and the webhook check items against.

Jobs do not depend on it, so a deployer that may not publish says so in its log and goes on.
"""

import asyncio
from dataclasses import replace
from itertools import count
from typing import Any

import structlog

from landscaper.api import names
from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema, DeployerSchema
from landscaper.api.meta.base import Json, Kind
from landscaper.base.digests import digest
from landscaper.deployer.loading import config_model
from landscaper.deployer.scope import Scope
from landscaper.jobs.config_schema import config_schema
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict
from landscaper.runtime.backoff import backoff
from landscaper.sdk.deployer import Deployer

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 600


def schema_object(name: str, deployer: Deployer[Any], namespace: str = "") -> Json:
    """Returns the deployer's DeployerSchema for a namespace, or its ClusterDeployerSchema without one."""
    # The digest keeps two deployers of one name from replacing each other's schema.
    metadata = {"name": f"{name}-{digest(deployer.type, 8)}"}
    return {
        "apiVersion": names.API_VERSION,
        "kind": (DeployerSchema if namespace else ClusterDeployerSchema).kind.name,
        "metadata": metadata | ({"namespace": namespace} if namespace else {}),
        "spec": {
            "type": deployer.type,
            "schema": config_schema(config_model(deployer)),
            "readsConfigRef": True,
        },
    }


async def publish_schema(client: Client, name: str, deployer: Deployer[Any], scope: Scope) -> None:
    """Publishes the schema wherever the deployer serves items, and returns once that has worked."""
    # A deployer that gets another list of namespaces keeps the name, and so replaces its old schemas.
    name = replace(scope, namespaces=()).identity(name)
    kind = (DeployerSchema if scope.namespaces else ClusterDeployerSchema).kind
    await asyncio.gather(
        *(_publish(client, kind, schema_object(name, deployer, each)) for each in scope.namespaces or ("",))
    )


async def _publish(client: Client, kind: Kind, wanted: Json) -> None:
    reported = False
    for failures in count(1):
        try:
            await client.ensure_spec(kind, wanted)
            return
        except ApiError as error:
            # A conflict means that another shard was faster.
            if not reported and not isinstance(error, Conflict):
                log.warning("cannot publish the schema; jobs run without it", error=str(error))
                reported = True
        await asyncio.sleep(backoff(failures, first=1, longest=_LONGEST_PAUSE_SECONDS))
