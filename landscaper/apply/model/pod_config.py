"""Finds the ConfigMaps and Secrets that pods read, and stamps pod templates with a checksum of them.

Manifests have not been validated at this point, so anything of the wrong shape counts as absent.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Desired
from landscaper.apply.model.fields import without_ignored_fields
from landscaper.apply.model.inventory import Identity
from landscaper.apply.model.options import ApplyOptions
from landscaper.base.digests import digest
from landscaper.base.values import map_at, merged
from landscaper.formats.diff import UNKNOWN, holds_unknown

_KINDS = {"ConfigMap": "configMap", "Secret": "secret"}
# The kinds that replace their pods when the template changes. A Job's template is immutable.
_ROLLED_OUT = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet")}


class EnvSource(NamedTuple):
    """A ConfigMap or Secret from which a container takes variables."""

    container: str
    source: Identity
    keys: list[str] | None
    """None stands for all keys, as with `envFrom`."""


def configs_among(objects: list[Desired]) -> dict[Identity, Desired]:
    """Returns the ConfigMaps and Secrets whose content follows their manifests."""
    configs = (one for one in objects if not one.kind.group and one.kind.name in _KINDS)
    return {one.entry.identity: one for one in configs if not one.is_never_updated}


def pod_spec_of(desired: Desired) -> Json:
    """Returns the pod spec of a workload that can be restarted, and an empty one for any other object."""
    is_workload = (desired.kind.group, desired.kind.name) in _ROLLED_OUT
    return map_at(desired.body, "spec", "template", "spec") if is_workload else {}


def values_of(config: Json | None, keys: list[str] | None = None) -> dict[str, str]:
    """Returns the content of a ConfigMap or Secret as it is stored, without decoding it."""
    stored = map_at(config, "data") | map_at(config, "binaryData")
    return {str(key): str(value or "") for key, value in stored.items() if keys is None or key in keys}


def env_sources(pod_spec: Json, namespace: str) -> Iterator[EnvSource]:
    for container in (*_maps(pod_spec.get("initContainers")), *_maps(pod_spec.get("containers"))):
        for kind, field in _KINDS.items():
            read: dict[str, list[str] | None] = {}
            for variable in _maps(container.get("env")):
                if reference := map_at(variable, "valueFrom", f"{field}KeyRef"):
                    name = str(reference.get("name"))
                    read[name] = [*(read.get(name) or ()), str(reference.get("key"))]
            for entry in _maps(container.get("envFrom")):
                if reference := map_at(entry, f"{field}Ref"):
                    read[str(reference.get("name"))] = None
            for name, keys in read.items():
                yield EnvSource(str(container.get("name")), Identity("", kind, namespace, name), keys)


def _mounted(pod_spec: Json, namespace: str) -> Iterator[Identity]:
    for volume in _maps(pod_spec.get("volumes")):
        for source in (volume, *_maps(map_at(volume, "projected").get("sources"))):
            for kind, field in _KINDS.items():
                if reference := map_at(source, field):
                    yield Identity(
                        "", kind, namespace, str(reference.get("secretName", reference.get("name")))
                    )


def with_checksums(
    objects: list[Desired], options: ApplyOptions, salt: str, is_preview: bool = False
) -> list[Desired]:
    """Carries out `restartOnConfigChange`. Without the `salt`, nobody can test a guess of a Secret."""
    if not options.restart_on_config_change:
        return objects
    configs = configs_among(objects)

    @cache
    def content_digest(identity: Identity) -> str:
        config, is_secret = configs[identity], identity.kind == "Secret"
        # The first job draws the salt.
        if is_preview and ((is_secret and not salt) or holds_unknown(config.manifest.manifest)):
            return UNKNOWN
        empty: Json = {"metadata": {}, "data": {}, "binaryData": {}}
        values = values_of(without_ignored_fields(config.body, empty, options.ignore_fields))
        return digest([salt if is_secret else "", identity.kind, identity.name, values])

    def stamped(desired: Desired) -> Desired:
        spec, namespace = pod_spec_of(desired), desired.key.namespace
        read = {*_mounted(spec, namespace), *(found.source for found in env_sources(spec, namespace))}
        if not (digests := [content_digest(identity) for identity in sorted(read) if identity in configs]):
            return desired
        checksum = UNKNOWN if UNKNOWN in digests else digest(digests)
        template = {"metadata": {"annotations": {names.CONFIG_CHECKSUM: checksum}}}
        return replace(desired, body=merged(desired.body, {"spec": {"template": template}}))

    return [stamped(desired) for desired in objects]


def _maps(value: Any) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []
