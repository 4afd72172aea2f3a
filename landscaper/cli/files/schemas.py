"""Collects the deployers' schemas that `validate` checks configurations against."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from landscaper.api import names
from landscaper.api.kinds.deployer_schema import SCHEMA_KINDS, ClusterDeployerSchema, DeployerSchema
from landscaper.api.meta.base import Json
from landscaper.cli.files.objects import load_objects, text_of
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located
from landscaper.sdk._runtime.schemas import schema_object
from landscaper.sdk.deployer import error_message, installed_deployers, load_deployer

_MODELS = {model.kind.name: model for model in SCHEMA_KINDS}


def schemas_among(objects: Iterable[Json]) -> list[DeployerSchema]:
    """Returns the DeployerSchemas and ClusterDeployerSchemas among the objects."""
    found = []
    for obj in objects:
        if obj["apiVersion"] == names.API_VERSION and (model := _MODELS.get(obj["kind"])):
            metadata = obj["metadata"] | ({} if model.kind.namespaced else {"namespace": ""})
            found.append(model.model_validate(obj | {"metadata": metadata}))
    return found


def offline_schemas(
    given: Iterable[str], objects: Iterable[Json], warnings: list[str]
) -> list[DeployerSchema]:
    """Returns the schemas that `--schema` names, those among the objects, and those of installed deployers.

    A schema from the user takes the place of the installed deployer's, which may be of another version.
    """
    chosen: list[DeployerSchema] = [
        ClusterDeployerSchema.model_validate({"metadata": {"name": "given"}, "spec": spec})
        for each in given
        for spec in _specs_in(each)
    ]
    chosen += schemas_among(objects)
    replaced = {each.spec.type for each in chosen if not each.key.namespace}
    return chosen + [each for each in schemas_among(_installed(warnings)) if each.spec.type not in replaced]


def _specs_in(given: str) -> list[Json]:
    kind, _, path = given.partition("=")
    if path and not Path(given).exists():
        name, text = text_of(Path(path))
        with located(name):
            schema = yaml.load(text)
        if not kind or not isinstance(schema, dict):
            raise BadInput(f'--schema "{given}" must be an item type, "=" and a file with a JSON Schema')
        return [{"type": kind, "schema": schema}]
    if given.endswith(".py"):
        return [schema_object("given", load_deployer(given))["spec"]]
    if not (found := schemas_among(each.obj for each in load_objects([given], recursive=False))):
        raise BadInput(f"there is no DeployerSchema or ClusterDeployerSchema in {given}")
    return [each.spec.to_json() for each in found]


def _installed(warnings: list[str]) -> Iterator[Json]:
    for name in installed_deployers():
        try:
            yield schema_object(name, load_deployer(name))
        except Exception as error:  # A broken package must not stop the checks of all other items.
            warnings.append(f'the installed deployer "{name}" gives no schema: {error_message(error)}')
