"""The admission policy that makes the record of an approver trustworthy.

The API server itself refuses a write that puts anybody but its own author into the annotation `approved-by`.
"""

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind

_API_VERSION = "admissionregistration.k8s.io/v1"
_NAME = f"approver.{names.GROUP}"
APPROVABLE = {
    "apiGroups": [names.GROUP],
    "apiVersions": [names.VERSION],
    "resources": ["installations", "fleets", "modules"],
}


def annotation_changes(annotation: str) -> str:
    """Returns a CEL expression that holds if the write gives the annotation a new value."""
    value = f"metadata.?annotations[?'{annotation}']"
    return f"object.{value}.hasValue() && (oldObject == null || object.{value} != oldObject.{value})"


def policy_objects() -> list[tuple[Kind, Json]]:
    words = f"object.metadata.annotations['{names.APPROVED_BY}'].split(' ', 2)"
    policy = {
        "matchConstraints": {"resourceRules": [APPROVABLE | {"operations": ["CREATE", "UPDATE"]}]},
        "matchConditions": [
            {"name": "names-an-approver", "expression": annotation_changes(names.APPROVED_BY)}
        ],
        "validations": [
            {
                "expression": f"{words} == [{words}[0], request.userInfo.username]",
                "message": f"the annotation {names.APPROVED_BY} must be an approval's ID and your own name",
            }
        ],
    }
    specs = {
        Kind(_API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False): policy,
        Kind(_API_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False): {
            "policyName": _NAME,
            "validationActions": ["Deny"],
        },
    }
    return [
        (kind, {"apiVersion": _API_VERSION, "kind": kind.name, "metadata": {"name": _NAME}, "spec": spec})
        for kind, spec in specs.items()
    ]
