"""Reads the output that deployers have kept of their last jobs."""

from collections.abc import Iterable, Mapping

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.engine.core.landscape import View
from landscaper.engine.describe.hierarchy import Subject, path_of, tree_of
from landscaper.kube.client import Client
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


async def jobs_of(client: Client, view: View, subject: Subject) -> list[tuple[str, JobOutput]]:
    if isinstance(subject, DeployItem):
        stored = StoredLogs.of(await client.get(Secret.kind, logs_key(subject.key)))
        return [(path_of(view, subject), job) for job in stored.jobs]
    paths = {each.name: each.path for each in tree_of(view, subject) if isinstance(each, Installation)}
    named = {"labelSelector": f"{names.LOGS} in ({','.join(map(names.label_value, paths))})"}
    selector = named if len(paths) <= _NAMED_IN_SELECTOR else WITH_LOGS
    return (
        jobs_in(await client.list_all(Secret.kind, subject.key.namespace, selector), paths) if paths else []
    )
