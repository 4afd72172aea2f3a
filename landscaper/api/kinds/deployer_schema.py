"""The objects in which a deployer publishes the JSON Schema of its items' `config`.

There are two kinds, as with Role and ClusterRole. Whoever may write only in a namespace can therefore affect
only the checks in that namespace.
"""

from typing import ClassVar

from pydantic import Field

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind, Model, Name, Resource, our_kind


class DeployerSchemaSpec(Model):
    type: Name
    """The type of the items that the schema describes."""
    json_schema: Json = Field(alias="schema")
    """The JSON Schema of an item's `config`. A `$ref` can only point into this schema. A property with
    `x-landscaper-guards-data: true` guards data, so a misspelling of its name is an error."""
    reads_config_ref: bool = False
    """Whether the deployer reads an item's `spec.configRef`. Only then does it get sensitive values."""


class DeployerSchema(Resource):
    """The schema of a deployer's configuration, for the items in one namespace."""

    kind = our_kind("DeployerSchema", "deployerschemas")
    columns: ClassVar = {"Type": ".spec.type"}

    spec: DeployerSchemaSpec
    """The item type and its schema."""


class ClusterDeployerSchema(DeployerSchema):
    """The schema of a deployer's configuration, for the items in all namespaces."""

    kind = Kind(names.API_VERSION, "ClusterDeployerSchema", "clusterdeployerschemas", namespaced=False)


SCHEMA_KINDS: tuple[type[DeployerSchema], ...] = (DeployerSchema, ClusterDeployerSchema)
