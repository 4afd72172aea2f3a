"""Computes the Targets and Secrets that a TargetSync maintains: one Target for each selected Secret."""

from collections.abc import Iterable, Iterator, Mapping

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, KeyReference, Resource
from landscaper.base.errors import BadInput
from landscaper.formats.cel import contains_match

_CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"


def check_spec(sync: TargetSync) -> None:
    """Raises BadInput if the spec is incomplete or contradicts itself."""
    spec = sync.spec
    if not spec.secret_ref and (spec.shoot_name_expression or rotates_token(sync)):
        raise BadInput("shootNameExpression and tokenRotation need secretRef")
    if spec.shoot_name_expression and (spec.secret_name_expression or spec.secret_selector):
        raise BadInput("select either Shoots or Secrets; use a second TargetSync for the others")
    if not spec.secret_ref and (
        spec.source_namespace not in ("", sync.key.namespace) or spec.create_target_to_source
    ):
        raise BadInput("another namespace and createTargetToSource need secretRef")
    if spec.secret_ref and not names.is_short_name(spec.source_namespace):
        raise BadInput("with secretRef, sourceNamespace must name a namespace")
    selections = spec.secret_name_expression, spec.secret_selector, spec.shoot_name_expression
    if not any(selections) and not spec.create_target_to_source:
        raise BadInput("give secretNameExpression, secretSelector or shootNameExpression")


def rotates_token(sync: TargetSync) -> bool:
    return bool(sync.spec.token_rotation and sync.spec.token_rotation.enabled)


def owns(sync: TargetSync, obj: Resource) -> bool:
    """Whether the TargetSync may write the object. Gardener Landscaper labels its objects with "ok"."""
    return obj.metadata.labels.get(names.TARGET_SYNC) in (sync.name, "ok")


def selects(sync: TargetSync, secret: Json) -> bool:
    """Returns whether the Secret has the configured key and matches the selector."""
    spec, metadata = sync.spec, secret["metadata"]
    labels = metadata.get("labels") or {}
    if not (spec.secret_name_expression or spec.secret_selector) or spec.key not in (
        secret.get("data") or {}
    ):
        return False
    return not spec.secret_selector or spec.secret_selector.matches(labels)


def matching_names(given: tuple[str, list[str]]) -> set[str]:
    """Returns the names that match a name expression, or raises BadInput if that is invalid.

    It must run in a worker, because even a short expression can take a second to compile.
    """
    pattern, candidates = given
    contains_match(pattern, "")
    return {name for name in candidates if contains_match(pattern, name)}


def wanted_objects(
    sync: TargetSync, secrets: Iterable[Json], cluster_labels: Mapping[str, Json]
) -> Iterator[Json]:
    """Yields the desired objects, with each Secret before the Target that refers to it.

    A Secret in the TargetSync's own namespace is not copied, so rotating it needs no write. With Shoots in
    place of Secrets, it yields only the Targets.
    """
    spec, wanted_labels = sync.spec, set(sync.spec.copy_labels)
    for secret in secrets:
        name, labels = secret["metadata"]["name"], secret["metadata"].get("labels") or {}
        if spec.secret_ref and not spec.shoot_name_expression:
            yield secret_of(sync, name, secret["data"][spec.key])
        available = cluster_labels.get(labels.get(_CLUSTER_NAME, ""), {}) | labels
        copied = {
            key: value
            for key, value in available.items()
            # Landscaper's own labels would make the Target look like an export, or like an object that an
            # item manages.
            if not wanted_labels.isdisjoint((key, "*")) and f"{names.GROUP}/" not in key
        }
        yield target_of(sync, name, KeyReference(name=name, key=spec.key), copied)
    if spec.secret_ref and spec.create_target_to_source:
        yield target_of(sync, spec.target_to_source_name or spec.source_namespace, spec.secret_ref, {})


def secret_of(sync: TargetSync, name: str, encoded_kubeconfig: str) -> Json:
    metadata = {"labels": {names.TARGET_SYNC: sync.name}}
    return Secret.manifest(Key(sync.key.namespace, name), metadata, data={sync.spec.key: encoded_kubeconfig})


def target_of(sync: TargetSync, name: str, reference: KeyReference, labels: Json) -> Json:
    metadata = {"labels": labels | {names.TARGET_SYNC: sync.name}}
    spec = {"type": names.KUBERNETES_CLUSTER, "secretRef": reference.to_json()}
    return Target.manifest(Key(sync.key.namespace, name), metadata, spec=spec)
