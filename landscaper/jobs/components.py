"""Fetches the component versions and the blueprint that an item's configuration names."""

from collections.abc import Mapping
from typing import Any

from landscaper.api.kinds.installation import BlueprintLocation, ComponentLocation
from landscaper.api.meta.base import Json
from landscaper.api.meta.parsing import parse
from landscaper.base.errors import located
from landscaper.jobs.job import Job


class ComponentStore:
    """The methods take locations in the form of an Installation's fields, and use the item's Context."""

    def __init__(self, job: Job[Any]) -> None:
        # This loads a part of the engine, which most deployers need not hold.
        from landscaper.sources.ocm.context_components import ContextComponents

        fetcher, spec = job.services.fetcher, job.spec
        self._components = ContextComponents(fetcher, job.namespace, spec.context, spec.signed_components)

    async def descriptors(self, component: Json) -> list[Json]:
        """Returns the component's descriptor, and then those of all that it refers to."""
        with located("componentDescriptor"):
            found = await self._components.closure(parse(ComponentLocation, component, []))
        return [version.descriptor for version in found.by_id.values()]

    async def resource_key(self, component: Json, name: str) -> str:
        """Returns what the template function `getResourceKey` gives for a resource of the component."""
        found = await self._components.closure(parse(ComponentLocation, component, []))
        return found.by_id[found.root].blob(name).key

    async def blueprint(self, blueprint: Json, component: Json | None) -> Mapping[str, bytes]:
        with located("blueprint"):
            wanted = parse(ComponentLocation, component, []) if component else None
            folder = await self._components.blueprint(parse(BlueprintLocation, blueprint, []), wanted)
            return {name: folder.read(name) for name in folder.all_files()}
