"""Fetches component versions with the settings of a Context, for callers that have no cache of objects."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from landscaper.api.builtin import ConfigMap, content_of
from landscaper.api.files.components import Components, Lookup
from landscaper.api.kinds.data import ComponentVersionOverwrites
from landscaper.api.kinds.installation import BlueprintLocation, ComponentLocation
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.engine.inputs.components import OCM_CONFIG_KEY, own_lookup, resolvers_in
from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.ocm.components import ComponentReader


@dataclass(frozen=True)
class ContextComponents:
    fetcher: Fetcher
    namespace: str
    context: str
    signed: Mapping[str, str] | None = None
    """The fingerprints of the only descriptors to accept, if the core has verified a signature."""

    async def closure(self, wanted: ComponentLocation) -> Components:
        lookup = await self._lookup()
        reader = ComponentReader(self.fetcher, self.namespace, lookup.pull_secrets)
        # A version that was cached before a newer one was verified must not be used.
        found = await reader.closure(wanted, lookup, digest(self.signed) if self.signed else "")
        if self.signed is None:
            return found
        for name, fingerprint in found.fingerprints.items():
            if self.signed.get(name) != fingerprint:
                raise BadInput(f"the Installation's signature does not cover this descriptor of {name}")
        by_id = {name: each.replace(signed=True) for name, each in found.by_id.items()}
        return Components(root=found.root, by_id=by_id, pull_secrets=found.pull_secrets)

    async def blueprint(self, location: BlueprintLocation, component: ComponentLocation | None) -> Folder:
        if location.inline:
            return location.inline.folder
        if not location.ref or not component:
            raise BadInput("it needs `inline`, or `ref` and a componentDescriptor")
        components = await self.closure(component)
        blob = components.by_id[components.root].blob(location.ref.resource_name)
        content = await ComponentReader(self.fetcher, self.namespace, components.pull_secrets).content(blob)
        return await asyncio.to_thread(unpack, content)

    async def _lookup(self) -> Lookup:
        context = await self.fetcher.context(self.namespace, self.context)
        lookup = own_lookup(context)
        if name := context.component_version_overwrites:
            found = await self._get(ComponentVersionOverwrites.kind, name)
            lookup = lookup.replace(overwrites=ComponentVersionOverwrites.model_validate(found).overwrites)
        if name := context.ocm_config.name if context.ocm_config else "":
            keys = content_of(await self._get(ConfigMap.kind, name))
            lookup = lookup.replace(resolvers=resolvers_in(keys) if OCM_CONFIG_KEY in keys else ())
        return lookup

    async def _get(self, kind: Kind, name: str) -> Json:
        if not (found := await self.fetcher.client.get(kind, Key(self.namespace, name))):
            raise BadInput(f'the {kind.name} "{name}" does not exist')
        return found
