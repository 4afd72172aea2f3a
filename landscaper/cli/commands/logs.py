"""`landscaper logs` prints the output that deployers have kept of their last jobs."""

from collections.abc import Iterable

import click

from landscaper.api.builtin import Secret
from landscaper.api.meta.base import Json, Key
from landscaper.cli.cluster.cache import LandscapeCache, cached_landscape
from landscaper.cli.cluster.job_logs import WITH_LOGS, jobs_in
from landscaper.cli.cluster.session import completed_name, connected, item_at, named_objects, typed_keys
from landscaper.cli.output.printing import printable
from landscaper.cli.output.tree import forest
from landscaper.engine.core.landscape import TypedKey
from landscaper.kube.client import Client, key_of
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import until_first
from landscaper.sdk._protocol.job_log import logs_key


@click.command()
@click.argument("name", shell_complete=completed_name)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run has ended or waits for you.")
@connected
async def command(client: Client, name: str, follow: bool) -> None:
    """Prints the output of the last jobs, oldest first. NAME can be a path like shop/database/main."""
    namespace, item = client.connection.namespace, await item_at(client, name)
    subjects = typed_keys(await named_objects(client, [name.strip("/").rpartition("/")[0] if item else name]))
    async with cached_landscape(client, namespace, statuses_only=not follow, live=follow) as cache:
        printer = _Printer(cache, subjects, logs_key(item.key) if item else None)
        printer.show(await client.list_all(Secret.kind, namespace, WITH_LOGS))
        if follow:
            changes = Informer(client, Secret.kind, printer.observe, namespace, WITH_LOGS)
            await until_first(_until_ended(cache, subjects), changes.run())
            printer.show(await client.list_all(Secret.kind, namespace, WITH_LOGS))
    if not printer.printed:
        click.echo(f"No job of {name} has had any output.", err=True)


async def _until_ended(cache: LandscapeCache, subjects: list[TypedKey]) -> None:
    while True:
        cache.changed.clear()
        if (
            not any(map(cache.get, subjects))
            or await cache.have_succeeded(subjects)
            or await cache.is_at_rest()
        ):
            return
        await cache.changed.wait()


class _Printer:
    def __init__(self, cache: LandscapeCache, subjects: list[TypedKey], only: Key | None) -> None:
        self.printed: dict[str, int] = {}
        """How many lines have been printed under each heading."""
        self._cache = cache
        self._subjects = subjects
        self._only = only
        self._heading = ""

    def observe(self, _: Key, secret: Json | None) -> None:
        self.show([secret] if secret else [])

    def show(self, secrets: Iterable[Json]) -> None:
        nodes = (node for root in forest(self._cache.landscape, self._subjects) for node in root.walk())
        paths = {node.key.name: node.path for node in nodes if node.kind == "Installation"}
        for path, job in jobs_in((each for each in secrets if self._only in (None, key_of(each))), paths):
            heading = f"==> {path}: {job.action}, {job.started:%Y-%m-%d %H:%M:%S} UTC, job {job.id}"
            done = self.printed.get(heading, 0)
            lines = [f"[{job.dropped - done} lines are left out]"] * (job.dropped > done)
            lines += job.lines[max(done - job.dropped, 0) :]
            if lines:
                headed = lines if heading == self._heading else [heading, *lines]
                click.echo(printable("\n".join(headed).expandtabs()))
                self.printed[heading], self._heading = job.dropped + len(job.lines), heading
