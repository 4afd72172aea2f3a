"""Measures the time from a `git push` to the changed ConfigMap, through the webhook and `bootstrap`."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import aiohttp
import click
from aiohttp import web

from benchmarks.objects import installation
from benchmarks.runs import prepare
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.source import webhook_path
from landscaper.api.meta.base import Json, Key
from landscaper.formats import yaml
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.components import component, components, webhook
from landscaper.sandbox.control_plane import ControlPlane, control_plane
from landscaper.sandbox.processes import free_port

_NAMESPACE = "push"
_TOKEN = "a-token-for-the-benchmark"


@click.command()
@click.option("--roots", default=20, show_default=True, help="How many Installations the repository holds.")
@click.option("--samples", default=20, show_default=True, help="How many commits to push.")
def push(roots: int, samples: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_measure(Path(folder), roots, samples))


async def _measure(folder: Path, roots: int, samples: int) -> None:
    work, git_port, hook_port = folder / "work", free_port(), free_port()
    url = f"http://127.0.0.1:{git_port}/remote"
    await _run("git", "init", "-q", "--bare", "-b", "main", folder / "remote")
    await _run("git", "-C", folder / "remote", "config", "http.receivepack", "true")
    await _run("git", "init", "-q", "-b", "main", work)
    server = web.ServerRunner(web.Server(lambda request: _serve_git(folder, request)))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", git_port).start()
    for number in range(roots):
        _write(work, number, "first")
    await _commit(work)
    await _run("git", "-C", work, "push", "-q", url, "main")
    async with control_plane(folder / "plane") as plane, components(plane, ["manifest"]), webhook(plane):
        await plane.processes["controller"].stop()
        plane.processes["controller"] = controller = component(
            plane, "controller", f"--receiver-address=127.0.0.1:{hook_port}"
        )
        await controller.start()
        try:
            await _bootstrap(plane, url)
            hook = f"http://127.0.0.1:{hook_port}{webhook_path(Key(_NAMESPACE, 'bootstrap'))}"
            times = [
                await _one_push(plane, work, url, hook, number % roots, f"v{number}")
                for number in range(samples)
            ]
        finally:
            await controller.stop()
            await server.cleanup()
    pushes, totals = zip(*times, strict=True)
    click.echo(f"{roots} roots; seconds from the start of `git push` to the changed ConfigMap")
    click.echo(f"median {statistics.median(totals):.2f}  longest {max(totals):.2f}")
    click.echo(f"median of git push alone {statistics.median(pushes):.2f}")


async def _bootstrap(plane: ControlPlane, url: str) -> None:
    await prepare(plane, _NAMESPACE)
    await plane.client.create(
        Secret.kind, {"metadata": Key(_NAMESPACE, "hook")._asdict(), "stringData": {"token": _TOKEN}}
    )
    await _landscaper(
        plane, "bootstrap", f"--url={url}", "--path=.", "--interval=none", "--webhook-secret=hook"
    )
    await _landscaper(plane, "wait")


async def _one_push(
    plane: ControlPlane, work: Path, url: str, hook: str, number: int, value: str
) -> tuple[float, float]:
    _write(work, number, value)
    await _commit(work)
    place = ConfigMap.kind, Key(_NAMESPACE, f"app-{number}")

    def check(seen: Mapping[Located, Json]) -> str | None:
        return None if seen[place]["data"]["value"] == f"{value}-{number}" else "not yet"

    started = time.perf_counter()
    await _run("git", "-C", work, "push", "-q", url, "main")
    pushed = time.perf_counter()
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await session.post(hook, headers={"X-Gitlab-Token": _TOKEN}, json={})
    await wait_until(plane.client, selections_for([place]), check, lambda _: None)
    deployed = time.perf_counter()
    await _landscaper(plane, "wait")
    return pushed - started, deployed - started


def _write(work: Path, number: int, value: str) -> None:
    (work / f"app-{number}.yaml").write_text(yaml.dump(installation(_NAMESPACE, number, False, value)))


async def _commit(work: Path) -> None:
    await _run("git", "-C", work, "add", ".")
    await _run(
        "git",
        "-C",
        work,
        "-c",
        "user.name=bench",
        "-c",
        "user.email=bench@example.com",
        "commit",
        "-qm",
        "change",
    )


async def _landscaper(plane: ControlPlane, *arguments: str) -> None:
    await _run(
        sys.executable, "-m", "landscaper", "--kubeconfig", plane.kubeconfig, "-n", _NAMESPACE, *arguments
    )


async def _run(*command: str | Path, given: bytes = b"", **variables: str) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, env=os.environ | variables
    )
    output, _ = await process.communicate(given)
    if process.returncode:
        raise click.ClickException(f"{command[0]} has failed")
    return output


async def _serve_git(root: Path, request: web.BaseRequest) -> web.Response:
    answer = await _run(
        "git",
        "http-backend",
        given=await request.read(),
        GIT_PROJECT_ROOT=str(root),
        GIT_HTTP_EXPORT_ALL="1",
        GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
        PATH_INFO=request.path,
        QUERY_STRING=request.query_string,
        REQUEST_METHOD=request.method,
        CONTENT_TYPE=request.content_type,
    )
    head, _, content = answer.partition(b"\r\n\r\n")
    return web.Response(
        headers=dict(line.split(": ", 1) for line in head.decode().splitlines()), body=content
    )
