"""Translates one Kustomization or HelmRelease into an item, and its source into a Source."""

import re
from dataclasses import dataclass, field
from typing import Any

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import inner_path
from landscaper.formats.values import merged
from landscaper.importers.flux.reader import FLUX, GROUPS, Found, Id, Stack

_COMMON = {
    "interval",
    "retryInterval",
    "timeout",
    "dependsOn",
    "suspend",
    "targetNamespace",
    "healthCheckExprs",
}
_OVERLAY = {"targetNamespace": "namespace"} | {
    name: name for name in ("namePrefix", "nameSuffix", "patches", "images")
}
_CARRIED = {
    "Kustomization": {
        *_COMMON,
        *_OVERLAY,
        "sourceRef",
        "path",
        "prune",
        "wait",
        "healthChecks",
        "force",
        "commonMetadata",
    },
    "HelmRelease": {
        *_COMMON,
        "chart",
        "chartRef",
        "values",
        "valuesFrom",
        "releaseName",
        "driftDetection",
        "install",
    },
    "source": {"url", "ref", "interval", "secretRef", "insecure", "type"},
}
# Without these fields, an item would deploy something else, or somewhere else, or with more rights.
_ESSENTIAL = {
    "kubeConfig",
    "serviceAccountName",
    "decryption",
    "postBuild",
    "postRenderers",
    "components",
    "verify",
    "include",
}
_API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    **dict.fromkeys(("Pod", "Secret", "ConfigMap", "Service", "PersistentVolumeClaim", "Namespace"), "v1"),
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
}
_EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+([-+]\S+)?")


@dataclass
class Translator:
    stack: Stack
    repository: str
    sources: dict[object, Json] = field(default_factory=dict)
    unsafe: set[Id] = field(default_factory=set)
    """The Flux objects whose translation lacks something essential, and so must be suspended."""

    def kustomization(self, found: Found) -> Json:
        spec, metadata = found.spec, found.spec.get("commonMetadata") or {}
        self._note_unsupported_fields(found, found, _CARRIED["Kustomization"])
        overlay = {ours: spec[theirs] for theirs, ours in _OVERLAY.items() if spec.get(theirs)}
        overlay |= _given(
            commonAnnotations=metadata.get("annotations"),
            labels=metadata.get("labels") and [{"pairs": metadata["labels"]}],
        )
        from_source = _given(
            skipGroups=list(GROUPS),
            kustomize=overlay,
            dropFields=found.unknown_fields,
            policy=not spec.get("prune") and "keep",
        )
        checks = _given(disableDefault=not spec.get("wait"), cel=self._checks(found))
        return _item("kubernetes-manifest", spec.get("timeout") or spec.get("interval")) | {
            "source": self._folder(
                found, found.reference(spec.get("sourceRef")), str(spec.get("path") or "")
            ),
            "config": _given(fromSource=from_source, readinessChecks=checks, recreate=spec.get("force")),
        }

    def helm_release(self, found: Found) -> Json:
        spec, install = found.spec, found.spec.get("install") or {}
        self._note_unsupported_fields(found, found, _CARRIED["HelmRelease"])
        for name in install.keys() - {"createNamespace", "disableWait"}:
            self._note(found, f"install.{name} is not carried over")
        moved_to, drift = spec.get("targetNamespace"), (spec.get("driftDetection") or {}).get("mode")
        chart, source = self._chart(found)
        config = _given(
            name=spec.get("releaseName") or "-".join(filter(None, (moved_to, found.id.name))),
            namespace=moved_to or found.id.namespace,
            createNamespace=install.get("createNamespace"),
            chart=chart,
            drift={"enabled": "repair", "warn": "report"}.get(str(drift), "ignore"),
            readinessChecks=_given(disableDefault=install.get("disableWait"), cel=self._checks(found)),
            helmDeploymentConfig=_helm_flags(spec),
            values=self._values(found),
        )
        return _item("helm", spec.get("timeout") or "5m") | _given(source=source, config=config)

    def _checks(self, found: Found) -> list[Json]:
        objects = []
        for check in found.spec.get("healthChecks") or ():
            own = found.reference(check)
            if is_flux_check(check):
                continue
            if api_version := check.get("apiVersion") or _API_VERSIONS.get(own.kind):
                objects.append(
                    {
                        "apiVersion": api_version,
                        "kind": own.kind,
                        "name": own.name,
                        "namespace": own.namespace,
                    }
                )
            else:
                self._note(found, f"the health check of {own} needs an apiVersion, and is not carried over")
        if objects and found.spec.get("wait"):
            self._note(found, "its healthChecks count here, while Flux ignores them beside `wait`")
        checks = []
        for rule in found.spec.get("healthCheckExprs") or ():
            kind = {"apiVersion": rule.get("apiVersion"), "kind": rule.get("kind")}
            named = [each for each in objects if kind.items() <= each.items()]
            objects = [each for each in objects if each not in named]
            idle = f"!({rule['inProgress']}) && " if rule.get("inProgress") else ""
            expressions = _given(
                ready=f"{idle}({rule.get('current')})",
                failed=rule.get("failed") and f"{idle}({rule['failed']})",
            )
            waits = found.spec.get("wait") or found.id.kind == "HelmRelease"
            checks += (
                [{"objects": subjects} | expressions] if (subjects := named + [kind] * bool(waits)) else []
            )
        return [*checks, *[{"objects": objects}] * bool(objects)]

    def _values(self, found: Found) -> Json:
        values: Json = {}
        for given in found.spec.get("valuesFrom") or ():
            holder = found.reference(given)
            text = self.stack.config_maps.get(holder, {}).get(given.get("valuesKey") or "values.yaml")
            if text is None or given.get("targetPath"):
                self._note(found, f"the values from {holder} are not carried over", essential=True)
            else:
                values = merged(values, yaml.load(text) or {})
                self._note(found, f"the values from {holder} are copied, and no longer followed")
        own = found.spec.get("values") or {}
        # A null must reach Helm, where it removes a default.
        return merged(values, own) if values else own

    def _chart(self, found: Found) -> tuple[Json | None, Json | None]:
        """Returns the item's `chart` and its `source`, one of which is None."""
        if reference := found.spec.get("chartRef"):
            source = self._defined(found.reference(reference))
            return None, self._folder(
                found, source.id, str(source.spec.get("url")).rstrip("/").rpartition("/")[2]
            )
        wanted = (found.spec.get("chart") or {}).get("spec") or {}
        origin, name, version = (
            found.reference(wanted.get("sourceRef")),
            str(wanted.get("chart")),
            str(wanted.get("version") or "*"),
        )
        for unsupported in wanted.keys() & {"valuesFiles", "valuesFile", "verify"}:
            self._note(found, f"chart.spec.{unsupported} is not carried over", essential=True)
        if origin.kind != "HelmRepository":
            return None, self._folder(found, origin, name)
        source = self._defined(origin)
        url = str(source.spec.get("url")).rstrip("/")
        if url.startswith("oci://"):
            chart = Found(
                origin._replace(kind="OCIRepository", name=name), source.spec | {"url": f"{url}/{name}"}, None
            )
            chart.spec["ref"] = {"tag" if _EXACT_VERSION.fullmatch(version) else "semver": version}
            return None, {
                "name": self._source(found, chart, (origin, name, version)),
                "path": name.rpartition("/")[2],
            }
        self._note_unsupported_fields(source, found, _CARRIED["source"] - {"secretRef"})
        if not _EXACT_VERSION.fullmatch(version):
            self._note(
                found, f'the chart version "{version}" is looked up when the item runs, not on an interval'
            )
        repository = {"helmChartRepoUrl": url, "helmChartName": name, "helmChartVersion": version}
        return _given(helmChartRepo=repository, plainHttp=url.startswith("http://")), None

    def _folder(self, user: Found, origin: Id, path: str) -> Json:
        if origin.kind == "GitRepository" and origin not in self.stack.objects:
            if None not in self.sources:
                self.stack.notes.append(
                    f"GitRepositories that the files do not define are taken to be {self.repository}"
                )
            source = Found(origin._replace(name="repository"), {"url": self.repository}, None)
            return _given(name=self._source(user, source, None), path=inner_path(path))
        return _given(name=self._source(user, self._defined(origin), origin), path=inner_path(path))

    def _defined(self, origin: Id) -> Found:
        if origin.kind not in ("GitRepository", "OCIRepository", "HelmRepository"):
            raise BadInput(f"a {origin.kind} cannot be carried over; use a git or OCI source")
        if origin not in self.stack.objects:
            raise BadInput(f"it needs the {origin}; give the file that has it too")
        return self.stack.objects[origin]

    def _source(self, user: Found, source: Found, identity: object) -> str:
        self._note_unsupported_fields(source, user, _CARRIED["source"])
        if identity not in self.sources:
            spec, ref = source.spec, source.spec.get("ref") or {}
            pinned = ref.get("commit") or ref.get("digest") or ref.get("name")
            chosen = (
                _given(semver=ref.get("semver"))
                if not pinned and ref.get("semver")
                else _given(ref=pinned or ref.get("tag") or ref.get("branch"))
            )
            url = str(spec.get("url")).removeprefix("oci://")
            remote = (
                {"url": url}
                | {key: str(value) for key, value in chosen.items()}
                | _given(plainHttp=spec.get("insecure") or url.startswith("http://"))
            )
            if secret := (spec.get("secretRef") or {}).get("name"):
                self._note(source, f'create its Secret "{secret}" beside the Source')
            self.sources[identity] = {
                "apiVersion": names.API_VERSION,
                "kind": "Source",
                "metadata": {
                    "name": free_name(source.id, {each["metadata"]["name"] for each in self.sources.values()})
                },
                "spec": {"git" if source.id.kind == "GitRepository" else "oci": remote}
                | _given(interval=spec.get("interval"), secretRef=spec.get("secretRef")),
            }
        return str(self.sources[identity]["metadata"]["name"])

    def _note_unsupported_fields(self, found: Found, user: Found, carried: set[str]) -> None:
        for name in sorted(name for name, value in found.spec.items() if value and name not in carried):
            self._note(found, f"{name} is not carried over")
            self.unsafe |= {user.id} if name in _ESSENTIAL else set()

    def _note(self, found: Found, text: str, essential: bool = False) -> None:
        self.stack.notes.append(f"{found.id}: {text}")
        self.unsafe |= {found.id} if essential else set()


def _helm_flags(release: Json) -> Json:
    """Unlike Helm, Flux waits for readiness before the post hooks, unless it is told not to."""
    steps = (step for step in ("install", "upgrade") if not (release.get(step) or {}).get("disableWait"))
    return {step: {"wait": True} for step in steps}


def is_flux_check(check: Json) -> bool:
    return check.get("kind") in ("Kustomization", "HelmRelease") and FLUX in check.get("apiVersion", FLUX)


def free_name(own: Id, taken: set[str], suffix: str = "") -> str:
    tried = (own.name, f"{own.name}-{own.kind.lower()}", f"{own.namespace}-{own.name}")
    fitting = (name for base in tried if names.is_short_name(name := base + suffix) and name not in taken)
    return next(fitting, names.part_name(own.name + suffix, f"{own.namespace}-{own.kind}-{len(taken)}"))


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _item(kind: str, timeout: Any) -> Json:
    return _given(type=f"{names.GROUP}/{kind}", timeout=timeout)
