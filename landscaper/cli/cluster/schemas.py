"""Reads the deployers' schemas that `plan` checks configurations against."""

from collections.abc import Iterable

from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema, DeployerSchema
from landscaper.api.meta.base import Json
from landscaper.cli.files.schemas import schemas_among
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, NotFound


async def published_schemas(
    client: Client, namespaces: Iterable[str], applied: Iterable[Json], warnings: list[str]
) -> list[DeployerSchema]:
    """Returns the schemas that the cluster would have once the `applied` objects are stored."""
    stored: list[Json] = []
    for kind, namespace in (ClusterDeployerSchema.kind, ""), *((DeployerSchema.kind, n) for n in namespaces):
        try:
            stored += await client.list_all(kind, namespace)
        except NotFound:
            continue  # The cluster runs a version of Landscaper that has no such kind.
        except ApiError as error:
            if error.status != 403:
                raise
            warnings.append(f"configurations are not checked against {kind.name}s: {error}")
    return list({each.key: each for each in schemas_among([*stored, *applied])}.values())
