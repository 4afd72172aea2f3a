"""Finds an Installation's component versions. A root fetches them, and a child takes them from its parent.

An origin is a digest of all that determines the result of a fetch. While it stays the same, the components
come from the last snapshot and nothing is fetched.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.files.components import Components, Lookup, Resolver, TrustedSigner
from landscaper.api.kinds.data import ComponentVersionOverwrites, Context
from landscaper.api.kinds.installation import Installation, InstallationSpec
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.parsing import parse
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.requests import ReadBlob, ReadComponents
from landscaper.engine.inputs.salt import Salt
from landscaper.engine.inputs.snapshots import Snapshot, fetched_before, parent_snapshot
from landscaper.formats import yaml
from landscaper.formats.folders import Folder, decoded

OCM_CONFIG_KEY = ".ocmconfig"


class FetchedComponents(NamedTuple):
    components: Components | None = None
    blueprint: Folder | None = None
    origin: str = ""


def fetch_components(view: View, installation: Installation, spec: InstallationSpec) -> FetchedComponents:
    parent, wanted, resource = (
        parent_snapshot(view, installation),
        spec.component_descriptor,
        spec.blueprint.ref,
    )
    if not wanted or not (wanted.ref or wanted.inline):
        if resource:
            raise BadInput("blueprint.ref needs spec.componentDescriptor")
        if spec.verification:
            raise BadInput("spec.verification needs spec.componentDescriptor, which is what gets signed")
        return FetchedComponents()
    origin, lookup, cache_key = _origin(view, installation, spec, parent)
    key = installation.key
    if snapshot := fetched_before(view, installation, lambda known: known.endswith(origin)):
        return FetchedComponents(snapshot.components, snapshot.folder if resource else None, origin)
    components: Components
    if parent and parent.components and wanted.ref:
        if (own := f"{wanted.ref.component_name}:{wanted.ref.version}") not in parent.components.by_id:
            raise BadInput(f"its parent does not refer to the component {own}")
        components = parent.components.reachable_from(own)
    else:
        components = view.request(ReadComponents(origin, key, wanted, lookup, cache_key))
    if not resource:
        return FetchedComponents(components, None, origin)
    blob = components.by_id[components.root].blob(resource.resource_name)
    with located(f'resource "{blob.name}" of {components.root}'):
        return FetchedComponents(
            components,
            view.request(ReadBlob(origin, key, blob, components.pull_secrets, unpacked=True)),
            origin,
        )


def component_origin(view: View, installation: Installation) -> str:
    """Returns the origin of the Installation's components, or "" if it has none or it cannot be computed."""
    with suppress(Waiting, BadInput):
        if installation.spec.component_descriptor:
            return _origin(view, installation, installation.spec, parent_snapshot(view, installation))[0]
    return ""


def _origin(
    view: View, installation: Installation, spec: InstallationSpec, parent: Snapshot | None
) -> tuple[str, Lookup, str]:
    """Returns the origin, the lookup settings, and a cache key that makes a forced run fetch again."""
    named = [each and each.to_json() for each in (spec.component_descriptor, spec.blueprint.ref)]
    if parent and parent.components:
        return digest([named, parent.components.digest], 16), Lookup(), ""
    lookup, forced = (
        lookup_for(view, installation.key.namespace, installation.spec.context),
        installation.status.forced.to_json(),
    )
    if spec.verification and view.verifies_signatures:
        context = Key(installation.key.namespace, installation.spec.context or "default")
        lookup = lookup.replace(signer=_signer(view, context, spec.verification.signature_name))
    cache_key = digest([*installation.key, forced], 8) if forced else ""
    keys = [Key(installation.key.namespace, name) for name in lookup.pull_secrets]
    secrets = [view.content(Secret, key) for key in keys]
    credentials = [
        secret and {name: value.hex() for name, value in secret.keys.items()} for secret in secrets
    ]
    plain = digest([named, lookup.to_json(), credentials, cache_key], 16)
    # There is no snapshot before the first fetch. But only those who may read a Secret know its UID.
    uids = "".join(secret.metadata.uid for key in keys if (secret := view.get(Secret, key)))
    runs = installation.status.run, installation.status.rollback
    salt = Salt(uids, frozenset(run.origin[-len(plain) :] for run in runs if run))
    return salt.applied(plain), lookup, cache_key


def _signer(view: View, key: Key, name: str) -> TrustedSigner:
    context, what = view.get(Context, key), f'the signature "{name}"'
    entry = (context.verification_signatures if context else {}).get(name)
    if not entry or not (
        reference := entry.public_key_secret_reference or entry.ca_certificate_secret_reference
    ):
        raise Waiting(Reason.MISSING_CONTEXT, f'the Context "{key.name}" has no key or CA for {what}')
    if reference.namespace not in ("", key.namespace):
        raise BadInput(f"the Secret for {what} must be in the namespace of its Context")
    secret = view.content(Secret, Key(key.namespace, reference.name))
    if not secret or not secret.keys.get(reference.key):
        problem = f'there is no Secret "{reference.name}" with the key "{reference.key}" for {what}'
        raise Waiting(Reason.MISSING_CONTEXT, problem)
    pem = decoded(secret.keys[reference.key], f'the Secret "{reference.name}"')
    if entry.public_key_secret_reference:
        return TrustedSigner(name=name, public_key=pem)
    return TrustedSigner(name=name, ca_certificate=pem)


def lookup_for(view: View, namespace: str, context_name: str) -> Lookup:
    """Returns the settings with which a Context finds component versions."""
    name = context_name or "default"
    context = view.get(Context, Key(namespace, name))
    if not context:
        if name != "default":
            raise Waiting(Reason.MISSING_CONTEXT, f'the Context "{name}" does not exist')
        return Lookup()
    lookup = own_lookup(context)
    if wanted := context.component_version_overwrites:
        if not (found := view.get(ComponentVersionOverwrites, Key(namespace, wanted))):
            raise Waiting(Reason.MISSING_CONTEXT, f'the ComponentVersionOverwrites "{wanted}" do not exist')
        lookup = lookup.replace(overwrites=found.overwrites)
    if wanted := context.ocm_config.name if context.ocm_config else "":
        content = view.content(ConfigMap, Key(namespace, wanted))
        if not content or OCM_CONFIG_KEY not in content.keys:
            raise Waiting(
                Reason.MISSING_CONTEXT, f'there is no ConfigMap "{wanted}" with the key {OCM_CONFIG_KEY}'
            )
        with located(f'{OCM_CONFIG_KEY} in the ConfigMap "{wanted}"'):
            lookup = lookup.replace(resolvers=content.parsed(resolvers_in))
    return lookup


def own_lookup(context: Context) -> Lookup:
    """Returns the settings that are in the Context itself, and not in the objects that it names."""
    return Lookup(
        repository=context.repository_context if isinstance(context.repository_context, dict) else None,
        pull_secrets=tuple(each.name for each in context.registry_pull_secrets if each.name),
    )


def resolvers_in(keys: Mapping[str, bytes]) -> tuple[Resolver, ...]:
    sections: list[Any] = [yaml.load_small(decoded(keys[OCM_CONFIG_KEY], "text"))]
    found = []
    try:
        for section in sections:
            sections += section.get("configurations") or []
            found += [parse(Resolver, each, []) for each in section.get("resolvers") or []]
    except (AttributeError, TypeError):
        raise BadInput("it must be a map with a list of configurations") from None
    return tuple(found)
