"""Reads the output that deployers have kept of their last jobs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.describe.hierarchy import Subject, path_of, tree_of
from landscaper.describe.tree import forest
from landscaper.driver.cache import LandscapeCache, cached_landscape
from landscaper.engine.core.landscape import TypedKey, View
from landscaper.jobs.job_log import JobOutput, StoredLogs, logs_key
from landscaper.kube.client import Client, key_of
from landscaper.operations.console import Console
from landscaper.operations.lookup import item_at, named_objects, typed_keys
from landscaper.runtime.watch import Selection

WITH_LOGS = {"labelSelector": names.LOGS}
_NAMED_IN_SELECTOR = 50


def jobs_in(secrets: Iterable[Json], owners: Iterable[Installation]) -> list[tuple[str, JobOutput]]:
    """Returns the jobs of these Installations with their items' paths, oldest first."""
    by_label = {names.label_value(owner.name): owner for owner in owners}
    jobs = []
    for secret in secrets:
        if owner := by_label.get(secret["metadata"]["labels"][names.LOGS]):
            stored = StoredLogs.of(secret)
            jobs += [(owner.item_path(stored.item), job) for job in stored.jobs]
    return sorted(jobs, key=lambda entry: entry[1].started)


def logs_selector(view: View, subject: Subject) -> dict[str, str]:
    """Selects the Secrets that `jobs_of` needs. For a large tree, it selects more."""
    if isinstance(subject, DeployItem):
        return {"fieldSelector": f"metadata.name={logs_key(subject.key).name}"}
    wanted = sorted(names.label_value(owner.name) for owner in _owners(view, subject))
    named = {"labelSelector": f"{names.LOGS} in ({','.join(wanted)})"}
    return named if 0 < len(wanted) <= _NAMED_IN_SELECTOR else WITH_LOGS


def jobs_of(view: View, subject: Subject, secrets: Iterable[Json]) -> list[tuple[str, JobOutput]]:
    if isinstance(subject, DeployItem):
        return [(path_of(view, subject), job) for secret in secrets for job in StoredLogs.of(secret).jobs]
    return jobs_in(secrets, _owners(view, subject))


def _owners(view: View, subject: Subject) -> list[Installation]:
    return [own for own in tree_of(view, subject) if isinstance(own, Installation)]


async def show_logs(client: Client, console: Console, name: str, follow: bool) -> bool:
    """Returns whether there was any output. With `follow`, it goes on until the run has ended or waits."""
    namespace, item = client.connection.namespace, await item_at(client, name)
    subjects = typed_keys(await named_objects(client, [(item and item.installation) or name]))
    async with cached_landscape(client, namespace, statuses_only=not follow, live=follow) as cache:
        printer = _Printer(console, cache, subjects, logs_key(item.key) if item else None)
        printer.show(await client.list_all(Secret.kind, namespace, WITH_LOGS))
        if follow:
            logs = Selection(Secret.kind, namespace, tuple(WITH_LOGS.items()))
            await cache.watch.until_listed(cache.watch.start(logs, printer.observe))
            await _until_ended(cache, subjects)
            printer.show(await client.list_all(Secret.kind, namespace, WITH_LOGS))
    return bool(printer.printed)


async def _until_ended(cache: LandscapeCache, subjects: list[TypedKey]) -> None:
    async for count in cache.watch:
        if (
            not any(map(cache.get, subjects))
            or await cache.have_succeeded(subjects)
            or await cache.is_at_rest(count)
        ):
            return


@dataclass
class _Printer:
    console: Console
    cache: LandscapeCache
    subjects: list[TypedKey]
    only: Key | None
    printed: dict[str, int] = field(default_factory=dict)
    """How many lines have been printed under each heading."""
    _heading: str = ""

    def observe(self, _: Key, secret: Json | None) -> None:
        self.show([secret] if secret else [])

    def show(self, secrets: Iterable[Json]) -> None:
        nodes = (node for root in forest(self.cache.landscape, self.subjects) for node in root.walk())
        owners = [self.cache.installations[node.key] for node in nodes if node.kind == "Installation"]
        for path, job in jobs_in((one for one in secrets if self.only in (None, key_of(one))), owners):
            heading = f"==> {path}: {job.action}, {job.started:%Y-%m-%d %H:%M:%S} UTC, job {job.id}"
            done = self.printed.get(heading, 0)
            lines = [f"[{job.dropped - done} lines are left out]"] if job.dropped > done else []
            lines += job.lines[max(done - job.dropped, 0) :]
            if lines:
                headed = lines if heading == self._heading else [heading, *lines]
                self.console.say("\n".join(headed).expandtabs())
                self.printed[heading], self._heading = job.dropped + len(job.lines), heading
