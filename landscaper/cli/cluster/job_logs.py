"""Reads the output that deployers have kept of their last jobs."""

from collections.abc import Iterable, Mapping

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.engine.core.landscape import View
from landscaper.engine.describe.hierarchy import Subject, path_of, tree_of
from landscaper.sdk._protocol.job_log import JobOutput, StoredLogs, logs_key

WITH_LOGS = {"labelSelector": names.LOGS}
_NAMED_IN_SELECTOR = 50


def jobs_in(secrets: Iterable[Json], paths: Mapping[str, str]) -> list[tuple[str, JobOutput]]:
    """Returns jobs with their items' paths, oldest first. `paths` has the wanted Installations, by name."""
    by_label = {names.label_value(name): path for name, path in paths.items()}
    jobs = []
    for secret in secrets:
        if path := by_label.get(secret["metadata"]["labels"][names.LOGS]):
            stored = StoredLogs.of(secret)
            jobs += [(f"{path}/{stored.item}", job) for job in stored.jobs]
    return sorted(jobs, key=lambda each: each[1].started)


def logs_selector(view: View, subject: Subject) -> dict[str, str]:
    """Selects the Secrets that `jobs_of` needs. For a large tree, it selects more."""
    if isinstance(subject, DeployItem):
        return {"fieldSelector": f"metadata.name={logs_key(subject.key).name}"}
    wanted = sorted(map(names.label_value, _paths(view, subject)))
    named = {"labelSelector": f"{names.LOGS} in ({','.join(wanted)})"}
    return named if 0 < len(wanted) <= _NAMED_IN_SELECTOR else WITH_LOGS


def jobs_of(view: View, subject: Subject, secrets: Iterable[Json]) -> list[tuple[str, JobOutput]]:
    if isinstance(subject, DeployItem):
        return [(path_of(view, subject), job) for secret in secrets for job in StoredLogs.of(secret).jobs]
    return jobs_in(secrets, _paths(view, subject))


def _paths(view: View, subject: Subject) -> dict[str, str]:
    return {each.name: each.path for each in tree_of(view, subject) if isinstance(each, Installation)}
