"""Fetches the component versions and the blueprint that an item's configuration names."""

import asyncio
from collections.abc import Mapping
from typing import Any

from landscaper.api.builtin import ConfigMap, content_of
from landscaper.api.files.components import Components, Lookup
from landscaper.api.kinds.data import ComponentVersionOverwrites, Context
from landscaper.api.kinds.installation import BlueprintLocation, ComponentLocation
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.api.meta.parsing import parse
from landscaper.engine.inputs.components import OCM_CONFIG_KEY, own_lookup, resolvers_in
from landscaper.formats.archives import unpack
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import Folder
from landscaper.sdk.deployer import TryAgain
from landscaper.sdk.job import Job
from landscaper.sources.components import ComponentReader


class ComponentStore:
    """Both methods take locations in the form of an Installation's fields, and use the item's Context."""

    def __init__(self, job: Job[Any]) -> None:
        self._job = job

    async def descriptors(self, component: Json) -> list[Json]:
        """Returns the component's descriptor, and then those of all that it refers to."""
        return [each.descriptor for each in (await self._closure(component)).by_id.values()]

    async def blueprint(self, blueprint: Json, component: Json | None) -> Mapping[str, bytes]:
        with located("blueprint"):
            location = parse(BlueprintLocation, blueprint, [])
            if location.inline:
                return Folder.from_inline(location.inline.filesystem).files
            if not location.ref or not component:
                raise BadInput(
                    "it needs `inline`, or `ref` and a componentDescriptor; else give the item a source"
                )
            components = await self._closure(component)
            blob = components.by_id[components.root].blob(location.ref.resource_name)
            return (
                await asyncio.to_thread(unpack, await self._reader(components.pull_secrets).content(blob))
            ).files

    async def _closure(self, component: Json) -> Components:
        with located("componentDescriptor"):
            wanted, lookup = parse(ComponentLocation, component, []), await self._lookup()
            return await self._reader(lookup.pull_secrets).closure(wanted, lookup, "")

    def _reader(self, pull_secrets: tuple[str, ...]) -> ComponentReader:
        return ComponentReader(self._job._services.fetcher, self._job.namespace, pull_secrets)

    async def _lookup(self) -> Lookup:
        context = Context.model_validate(await self._get(Context.kind, self._job._spec.context or "default"))
        lookup = own_lookup(context)
        if name := context.component_version_overwrites:
            found = ComponentVersionOverwrites.model_validate(
                await self._get(ComponentVersionOverwrites.kind, name)
            )
            lookup = lookup.replace(overwrites=found.overwrites)
        if name := context.ocm_config.name if context.ocm_config else "":
            keys = content_of(await self._get(ConfigMap.kind, name))
            lookup = lookup.replace(resolvers=resolvers_in(keys) if OCM_CONFIG_KEY in keys else ())
        return lookup

    async def _get(self, kind: Kind, name: str) -> Json:
        if not (found := await self._job._services.client.get(kind, Key(self._job.namespace, name))):
            raise TryAgain(f'the {kind.name} "{name}" does not exist')
        return found
