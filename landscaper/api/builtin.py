"""The built-in Kubernetes kinds that the controllers use, and the forms of a Secret's content."""

import base64
import hashlib
from collections.abc import Mapping, Sequence

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind, Resource
from landscaper.base.errors import BadInput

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
# The key in each of the Secrets over which a larger value is split.
PART_KEY = "part"


class Secret(Resource):
    """A Secret's metadata. Its content is not cached, but fetched when something imports it."""

    kind = Kind("v1", "Secret", "secrets")

    @property
    def needs(self) -> list[str]:
        """The names of the Secrets that this one refers to."""
        listed = self.metadata.annotations.get(names.NEEDS_SECRETS)
        return listed.split(",") if listed else []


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


def split_into_parts(
    content: bytes, prefix: str, salt: str = ""
) -> tuple[list[str], dict[str, dict[str, bytes]]]:
    """Splits a value over Secrets. Returns their names in order, and the content of each by its name.

    A name is the prefix and a digest of the salt and the part, so the same value always gets the same names.
    """
    order, parts = [], {}
    for start in range(0, len(content), SECRET_SIZE_LIMIT):
        part = content[start : start + SECRET_SIZE_LIMIT]
        name = f"{prefix}-{hashlib.sha256(salt.encode() + part).hexdigest()[:32]}"
        order.append(name)
        parts[name] = {PART_KEY: part}
    return order, parts


def joined_parts(order: Sequence[str], parts: Mapping[str, Mapping[str, bytes] | None]) -> bytes:
    """Returns the value that was split. It does not check the names, which releases have made differently."""
    found = []
    for name in order:
        content = parts.get(name) or {}
        if PART_KEY not in content:
            raise BadInput(f'the Secret "{name}" with a part of its state is missing; restore it')
        found.append(content[PART_KEY])
    return b"".join(found)
