"""Measures what a commit costs in one large repository, with many roots and with one.

Both landscapes have the same files, apart from the roots themselves, and each has a control plane of its own.
"""

import asyncio
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import click

from benchmarks.git_server import git_server
from benchmarks.memory import described, peak_mebibytes
from benchmarks.repository import KINDS, NAMESPACE, SOURCE, app_names, generated, root_file, version_file
from benchmarks.runs import Measured, counted_writes, measure, prepare, until_idle
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source, webhook_path
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.tasks import until_first
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.components import component, components, webhook
from landscaper.sandbox.control_plane import ControlPlane, control_plane
from landscaper.sandbox.processes import free_port

_OURS = ("controller", "webhook", "deployer-manifest", "deployer-helm")
_TOKEN = "a-token-for-the-benchmark"


@click.command()
@click.option("--roots", type=click.IntRange(2), default=300, show_default=True, help="How many apps.")
@click.option("--files", default=20_000, show_default=True, help="How many files the repository holds.")
@click.option("--megabytes", default=200, show_default=True, help="How large they are together.")
@click.option("--samples", type=click.IntRange(1), default=3, show_default=True, help="Of each measurement.")
@click.option(
    "--changed", type=click.Choice(KINDS[:2]), default=KINDS[0], show_default=True, help="The app to change."
)
def monorepo(roots: int, files: int, megabytes: int, samples: int, changed: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_compare(Path(folder), app_names(roots), files, megabytes, samples, f"{changed}-0"))


async def _compare(folder: Path, apps: list[str], files: int, megabytes: int, samples: int, app: str) -> None:
    medians = defaultdict[str, list[float]](list)
    async with git_server(folder) as server:
        clone = _Clone(folder / "clone", f"{server}/remote")
        await clone.create(generated(apps, files, megabytes * 10**6), folder / "remote")
        for roots in ([app], apps):
            await clone.commit(file for root in roots for file in root_file(root).items())
            await clone.git("push", "-q", clone.url, "main")
            click.echo(f"Roots: {len(roots)}, in a repository of {files:,} files and {megabytes} MB")
            async with _landscape(folder / f"plane-{len(roots)}", clone) as landscape:
                endings = (process.fail_when_ended() for process in landscape.plane.processes.values())
                await until_first(_measure(landscape, app, samples, medians), *endings)
    for (work, (one, many)), goal in zip(medians.items(), (1.5, 2), strict=True):
        click.echo(
            f"{work}: {many:.2f} s with {len(apps)} roots and {one:.2f} s with 1, "
            f"ratio {many / one:.2f} (goal {goal})"
        )


async def _measure(landscape: "_Landscape", app: str, samples: int, medians: dict[str, list[float]]) -> None:
    async with peak_mebibytes(landscape.plane, _OURS) as peaks:
        _report("first deploy", [await measure(landscape.plane, landscape.bootstrap())])
        _report("first push", [await landscape.push_change(app)])
        pushes = [await landscape.push_change(app) for _ in range(samples)]
        medians["push to the changed app"].append(_report("later pushes", pushes))
        for _ in range(samples):
            runs, writes, waited = await landscape.push_readme()
            click.echo(
                f"  README commit: {runs} runs and {writes.total()} writes {dict(writes)} (goal 0 and 5); "
                f"wait --commit returned in {waited:.2f} s"
            )
        plans = [await landscape.plan_change(app) for _ in range(samples)]
        medians["plan --source"].append(_report("plan", plans))
    click.echo(f"  peak memory: {described(peaks)}")


def _report(work: str, samples: list[Measured]) -> float:
    middle = sorted(samples, key=lambda sample: sample.seconds)[len(samples) // 2]
    times = ", ".join(f"{sample.seconds:.2f}" for sample in samples)
    click.echo(f"  {work}: {times} s; {middle.writes.total()} writes; CPU seconds: {middle.profile}")
    return statistics.median(sample.seconds for sample in samples)


@dataclass
class _Clone:
    """A developer's clone of the repository."""

    folder: Path
    url: str
    commits: int = 0

    async def create(self, files: Iterable[tuple[str, str]], remote: Path) -> None:
        await _run("git", "init", "-q", "-b", "main", self.folder)
        # With this threshold, all files go straight into one pack, as a server has them.
        await self.commit(files, "-c", "core.bigFileThreshold=1", "-c", "pack.compression=3")
        await self.git("clone", "-q", "--bare", ".", remote)

    async def commit(self, files: Iterable[tuple[str, str]], *settings: str) -> str:
        for name, text in files:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.commits += 1
        await self.git(*settings, "add", ".")
        await self.git("commit", "-qm", f"Make change {self.commits}")
        return (await self.git("rev-parse", "HEAD")).strip()

    async def git(self, *arguments: str | Path) -> str:
        settings = "user.name=bench", "user.email=bench@example.com", "commit.gpgSign=false", "gc.auto=0"
        options = [word for setting in settings for word in ("-c", setting)]
        return await _run("git", "-C", self.folder, *options, *arguments)


@dataclass(frozen=True)
class _Landscape:
    plane: ControlPlane
    clone: _Clone
    hook: str

    async def bootstrap(self) -> None:
        options = f"--url={self.clone.url}", "--path=cluster", "--interval=none", "--webhook-secret=hook"
        await self._landscaper("bootstrap", *options)
        await self._landscaper("wait", "--timeout=1h")

    async def push_change(self, app: str) -> Measured:
        """Measures from the start of `git push` until the app's ConfigMap has changed."""
        version, commit = await self._commit_change(app)
        measured = await measure(self.plane, self._push_until(ConfigMap.kind, app, version))
        await self._wait_for(commit)
        return measured

    async def push_readme(self) -> tuple[int, Counter[str], float]:
        """Returns the runs and the writes until all is quiet again, and the time of `wait --commit`."""
        commit = await self.clone.commit([("README.md", f"# All our code, take {self.clone.commits}\n")])
        await until_idle(self.plane, _OURS)
        jobs, writes = await self._jobs(), await counted_writes(self.plane.client, ("leases",))
        await self._push_until(Source.kind, SOURCE, commit)
        waited = await measure(self.plane, self._wait_for(commit))
        await until_idle(self.plane, _OURS)
        writes = await counted_writes(self.plane.client, ("leases",)) - writes
        return len(await self._jobs() - jobs), writes, waited.seconds

    async def plan_change(self, app: str) -> Measured:
        version, _ = await self._commit_change(app)

        async def plan() -> None:
            output = await self._landscaper("plan", f"--source={SOURCE}={self.clone.folder}", status=2)
            if version not in output:
                raise click.ClickException(f"the plan does not show the change:\n{output}")

        return await measure(self.plane, plan())

    async def _commit_change(self, app: str) -> tuple[str, str]:
        version = f"version-{self.clone.commits}"
        commit = await self.clone.commit(version_file(app, version).items())
        await until_idle(self.plane, _OURS)
        return version, commit

    async def _push_until(self, kind: Kind, name: str, version: str) -> None:
        """Pushes, calls the webhook, and waits until the ConfigMap or the Source has that version."""
        place = kind, Key(NAMESPACE, name)

        def check(seen: Mapping[Located, Json]) -> str | None:
            obj = seen[place]
            found = obj["status"]["pin"]["revision"] if kind == Source.kind else obj["data"]["version"]
            return None if found == version else "not yet"

        await self.clone.git("push", "-q", self.clone.url, "main")
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(self.hook, headers={"X-Gitlab-Token": _TOKEN}, json={})
        async with asyncio.timeout(600):
            await wait_until(self.plane.client, selections_for([place]), check)

    async def _wait_for(self, commit: str) -> None:
        await self._landscaper("wait", f"--commit={commit}")

    async def _jobs(self) -> set[tuple[str, str]]:
        """Returns the ID of each Installation's last run."""
        roots = await self.plane.client.list_all(Installation.kind, NAMESPACE)
        return {(root["metadata"]["name"], root["status"]["jobID"]) for root in roots}

    async def _landscaper(self, *arguments: str, status: int = 0) -> str:
        command = sys.executable, "-m", "landscaper", f"--kubeconfig={self.plane.kubeconfig}", "-n", NAMESPACE
        return await _run(*command, *arguments, status=status)


@asynccontextmanager
async def _landscape(folder: Path, clone: _Clone) -> AsyncIterator[_Landscape]:
    address = f"127.0.0.1:{free_port()}"
    async with control_plane(folder) as plane, components(plane, ["manifest", "helm"]):
        await plane.processes["controller"].stop()
        controller = component(plane, "controller", f"--receiver-address={address}")
        plane.processes["controller"] = controller
        await controller.start()
        try:
            async with webhook(plane):
                await prepare(plane, NAMESPACE)
                secret = Secret.manifest(Key(NAMESPACE, "hook"), stringData={"token": _TOKEN})
                await plane.client.create(Secret.kind, secret)
                await until_idle(plane, _OURS)
                yield _Landscape(plane, clone, f"http://{address}{webhook_path(Key(NAMESPACE, SOURCE))}")
        finally:
            await controller.stop()


async def _run(*command: str | Path, status: int = 0) -> str:
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    output = (await process.communicate())[0].decode()
    if process.returncode != status:
        words = " ".join(map(str, command))
        raise click.ClickException(f"`{words}` has ended with status {process.returncode}:\n{output[-3000:]}")
    return output
