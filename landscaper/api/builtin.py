"""The built-in Kubernetes kinds that the controllers use."""

import base64
from collections.abc import Mapping

from landscaper.api.meta.base import Json, Kind, Resource

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
EVENT = Kind("v1", "Event", "events")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
POD = Kind("v1", "Pod", "pods")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    False,
)
MUTATING_WEBHOOKS = Kind(
    WEBHOOKS.api_version, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False
)

SECRET_SIZE_LIMIT = 2**20


class Secret(Resource):
    """A Secret's metadata. Its content is not cached, but fetched when something imports it."""

    kind = Kind("v1", "Secret", "secrets")


class ConfigMap(Resource):
    """A ConfigMap's metadata. Its content is not cached, but fetched when something imports it."""

    kind = Kind("v1", "ConfigMap", "configmaps")


class Namespace(Resource):
    """A Namespace's metadata. ExportGrants select by its labels."""

    kind = NAMESPACE


def encoded_data(data: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


def content_of(obj: Json) -> dict[str, bytes]:
    """Returns the decoded content of a Secret or ConfigMap, by key."""
    encoded, text = ("data", "stringData") if obj["kind"] == "Secret" else ("binaryData", "data")
    content = {key: base64.b64decode(value or "") for key, value in (obj.get(encoded) or {}).items()}
    return content | {key: value.encode() for key, value in (obj.get(text) or {}).items()}
