"""Keeps a hook's Job in the cluster until its result is recorded.

With a short `ttlSecondsAfterFinished`, the Job could end and go while the deployer is down. Nothing would
then tell whether it has failed, or has run at all.
"""

from landscaper.api.meta.base import Json

_FIELD = "ttlSecondsAfterFinished"
_HELD_SECONDS = 24 * 3600


def held(obj: Json) -> Json:
    """Returns the object with a time to live that outlasts an outage."""
    return obj | {"spec": obj["spec"] | {_FIELD: _HELD_SECONDS}} if releasing_patch(obj) else obj


def releasing_patch(obj: Json) -> Json | None:
    """Returns the patch that undoes `held`, or None if that leaves the object as it is."""
    spec = obj.get("spec") if (obj["apiVersion"], obj["kind"]) == ("batch/v1", "Job") else None
    seconds = spec.get(_FIELD) if isinstance(spec, dict) else None
    return {"spec": {_FIELD: seconds}} if isinstance(seconds, int) and 0 <= seconds < _HELD_SECONDS else None
