"""The webhook's check of deployers' configurations: watches the published schemas and asks a worker."""

import asyncio
from functools import partial

from landscaper.api import names
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema, DeployerSchema
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.engine.core.landscape import Landscape
from landscaper.engine.core.slots import imported_slots
from landscaper.engine.simulation.configs import ConfigReview, review_configs
from landscaper.engine.validation.admission import ReviewResult
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import until_first
from landscaper.runtime.workers import Workers

# This is less than the webhook's own deadline, so that the verdict of its other checks still counts.
_DEADLINE_SECONDS = 7
_NOT_CHECKED = "Landscaper could not check the items' configurations in time; their deployers will"
_CONTROLS = ("suspend", "revision")


class ConfigReviews:
    def __init__(self, client: Client, namespaces: tuple[str, ...], landscape: Landscape) -> None:
        self._landscape = landscape
        # With workers of its own, slow rendering does not hold up the other checks.
        self._workers = Workers()
        self._schemas: dict[str, dict[str, DeployerSchema]] = {}
        """The schemas by namespace and name. Those for the whole cluster have the empty namespace."""
        watched = [(ClusterDeployerSchema, ""), *((DeployerSchema, each) for each in namespaces or ("",))]
        self._informers = [
            Informer(client, model.kind, partial(self._observe, model), namespace)
            for model, namespace in watched
        ]

    async def run(self) -> None:
        """Follows the schemas. Nothing waits for that, so a webhook that may not read them still serves."""
        try:
            await until_first(*(informer.run() for informer in self._informers))
        finally:
            await self._workers.close()

    async def review(self, old: Resource | None, new: Resource | None) -> ReviewResult:
        if not isinstance(new, Installation | Fleet):
            return ReviewResult()
        spec = new.spec.template if isinstance(new, Fleet) else new.spec
        schemas = [
            each for scope in ("", new.key.namespace) for each in self._schemas.get(scope, {}).values()
        ]
        if not (spec.blueprint.inline and schemas):
            return ReviewResult()
        before, after = _manifest(old) if old else None, _manifest(new)
        if before == after:
            return ReviewResult()
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                verdict: ReviewResult | BadInput = await self._workers.call(
                    review_configs, ConfigReview(before, after, self._targets_of(new), schemas)
                )
        except (TimeoutError, ChildProcessError):
            return ReviewResult(warnings=[_NOT_CHECKED])
        return ReviewResult(warnings=[_NOT_CHECKED]) if isinstance(verdict, BadInput) else verdict

    def _targets_of(self, resource: Installation | Fleet) -> list[Json]:
        """Returns the imported Targets that exist. An exported one may change, so it gets a placeholder."""
        slots = imported_slots(resource) if isinstance(resource, Installation) else {}
        stored = self._landscape.stores[Target].objects
        found = [stored[slot.key] for slot in slots if slot.model is Target and slot.key in stored]
        return [_manifest(each) for each in found if names.INSTALLATION not in each.metadata.labels]

    def _observe(self, model: type[DeployerSchema], key: Key, obj: Json | None) -> None:
        in_namespace = self._schemas.setdefault(key.namespace, {})
        in_namespace.pop(key.name, None)
        if obj:
            in_namespace[key.name] = model.model_validate(obj)


def _manifest(resource: Resource) -> Json:
    """Returns the object without its status, and without the fields that would hold back its rendering."""
    metadata = resource.key._asdict()
    spec = {name: value for name, value in resource.to_json()["spec"].items() if name not in _CONTROLS}
    if isinstance(resource, Target):
        metadata |= {"labels": resource.metadata.labels, "annotations": resource.metadata.annotations}
    return {"apiVersion": names.API_VERSION, "kind": resource.kind.name, "metadata": metadata, "spec": spec}
