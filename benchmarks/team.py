"""Measures the web view for a team: how soon a change shows on many open pages, and the memory for them."""

import asyncio
import itertools
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NoReturn

import aiohttp
import click
from playwright.async_api import Browser

from benchmarks.runs import until_idle
from benchmarks.ui import APPEARED, DRAWN, LARGE, PAINTED, fill
from landscaper.api.builtin import NAMESPACE
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.base.tasks import stop
from landscaper.kube.client import Client
from landscaper.runtime.watch import Changes
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane
from landscaper.sandbox.processes import free_port
from landscaper.web.tasks import Tasks
from landscaper.web.team.provider import Provider
from landscaper.web.team.sessions import Sessions
from landscaper.web.team.sign_in import SESSION_COOKIE
from scripts.browser import chromium

# Nothing listens there. The sessions are made directly, and none is renewed.
_ISSUER = "http://127.0.0.1:1"
_RBAC = "rbac.authorization.k8s.io"
_CHANGED = Key(DRAWN, "app-1")
# Every page shows the Installation that changes. No two searches are the same, so none can be shared.
_PATHS = ("/", "/?q=app&n={}", f"/graph?namespace={DRAWN}", "/?n={}", f"/installations/{_CHANGED}")
_SUSPENDED = re.compile(r'class="[^"]*\bsuspended\b')

# Returns once the page shows the Installation as suspended, or as not suspended.
_Shows = Callable[[bool], Awaitable[None]]


@click.command()
@click.option("--total", default=10000, show_default=True, help="How many Installations in all.")
@click.option("--nodes", default=500, show_default=True, help="How many of them are in the graph.")
@click.option("--pages", default=50, show_default=True, help="How many people have a page open.")
@click.option("--browsers", default=5, show_default=True, help="How many of the pages are in Chromium.")
@click.option(
    "--rate", default=10, show_default=True, help="Other changes a second, in the last measurement."
)
@click.option("--repeat", default=20, show_default=True, help="How often each time is taken.")
@click.option("--dir", "kept", type=click.Path(path_type=Path), help="Keep the cluster in this folder.")
def team(
    total: int, nodes: int, pages: int, browsers: int, rate: int, repeat: int, kept: Path | None
) -> None:
    async def measure(folder: Path) -> None:
        async with control_plane(folder) as plane, components(plane, ["manifest"]), chromium() as browser:
            if not await plane.client.get(NAMESPACE, Key("", LARGE)):
                await fill(plane, total, nodes)
            await until_idle(plane)
            await _measure(plane, browser, pages, browsers, rate, repeat)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(kept or Path(folder)))


async def _measure(
    plane: ControlPlane, browser: Browser, pages: int, browsers: int, rate: int, repeat: int
) -> None:
    client, opened = plane.client, list[_Shows]()
    await _grant(client)
    await client.patch(Installation.kind, _CHANGED, {"spec": {"suspend": False}})
    async with _serving(plane) as (url, pid, sessions), AsyncExitStack() as cleanup:

        async def open_next() -> None:
            number = len(opened)
            group, email = "app-team" if number % 2 else "platform", f"person-{number}@example.com"
            token = await sessions.start({"sub": email, "email": email, "groups": [group]}, "", "")
            path = _PATHS[number % len(_PATHS)].format(number)
            page = (
                _in_browser(browser, url, path, token) if number < browsers else _followed(url, path, token)
            )
            opened.append(await cleanup.enter_async_context(page))
            await opened[-1](False)

        await open_next()
        await _report("1 page", client, opened, repeat)
        alone, _ = _mebibytes(pid)
        while len(opened) < pages:
            await open_next()
        await _report(f"{pages} pages", client, opened, repeat)
        cleanup.push_async_callback(stop, [asyncio.create_task(_keep_changing(client, rate))])
        await _report(f"{pages} pages and {rate} other changes a second", client, opened, repeat)
        now, peak = _mebibytes(pid)
        click.echo(f"memory: {alone} MiB with 1 page, {now} MiB with {pages}, and at most {peak} MiB")
        click.echo(f"the most is {peak / alone:.2f} times that with 1 page")


async def _report(name: str, client: Client, pages: list[_Shows], repeat: int) -> None:
    """A time counts from before the write is sent."""

    async def timed(shows: _Shows, is_suspended: bool, began: float) -> float:
        await shows(is_suspended)
        return time.perf_counter() - began

    rounds = []
    for is_suspended in (True, False) * (repeat // 2):
        began = time.perf_counter()
        await client.patch(Installation.kind, _CHANGED, {"spec": {"suspend": is_suspended}})
        rounds.append(await asyncio.gather(*(timed(shows, is_suspended, began) for shows in pages)))
        # The controller answers each change with one of its own.
        await asyncio.sleep(2)
    every, last = statistics.median(itertools.chain(*rounds)), list(map(max, rounds))
    click.echo(
        f"{name}: a change shows after {every:.2f} s in the median; on the last page after "
        f"{statistics.median(last):.2f} s in the median, and {max(last):.2f} s at the most"
    )


async def _keep_changing(client: Client, rate: int) -> NoReturn:
    for number in itertools.count():
        label = {"metadata": {"annotations": {"changed": str(time.time())}}}
        change = client.patch(Installation.kind, Key(LARGE, f"app-{number % 100}"), label)
        await asyncio.gather(change, asyncio.sleep(1 / rate))
    raise AssertionError


async def _grant(client: Client) -> None:
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "landscaper-viewer"}
    for kind, namespace, group in (
        ("ClusterRoleBinding", "", "platform"),
        ("RoleBinding", DRAWN, "app-team"),
    ):
        binding: Json = {
            "apiVersion": f"{_RBAC}/v1",
            "kind": kind,
            "metadata": Key(namespace, group)._asdict(),
        }
        binding |= {"roleRef": role, "subjects": [{"kind": "Group", "name": group}]}
        await client.apply(await client.kind(f"{_RBAC}/v1", kind), binding)


@asynccontextmanager
async def _serving(plane: ControlPlane) -> AsyncIterator[tuple[str, int, Sessions]]:
    address, metrics = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "clientSecret").write_text("unused")
        flags = {"address": address, "url": f"http://{address}", "metrics-address": metrics}
        flags |= {"oidc-issuer": _ISSUER, "oidc-client-id": "benchmark", "oidc-secret-dir": folder}
        flags |= {"kubeconfig": str(plane.kubeconfig), "namespace": "default"}
        command = "-m", "landscaper", "ui-server", *(f"--{name}={value}" for name, value in flags.items())
        process, started = await asyncio.create_subprocess_exec(sys.executable, *command), time.perf_counter()
        try:
            while process.returncode is None and not await _is_ready(metrics):  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            click.echo(f"`ui-server` is ready after {time.perf_counter() - started:.1f} s")
            provider = Provider(_ISSUER, "benchmark", Path(folder), "")
            yield (
                flags["url"],
                process.pid,
                Sessions(plane.client, "default", provider, Tasks(), lambda: None),
            )
        finally:
            process.terminate()
            await process.wait()


async def _is_ready(address: str) -> bool:
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://{address}/readyz") as response:
            return response.ok
    return False


@asynccontextmanager
async def _in_browser(browser: Browser, url: str, path: str, token: str) -> AsyncIterator[_Shows]:
    async def shows(is_suspended: bool) -> None:
        await page.evaluate(APPEARED, "main .suspended" if is_suspended else "main:not(:has(.suspended))")
        await page.evaluate(PAINTED)

    async with await browser.new_context(
        extra_http_headers={"Cookie": f"{SESSION_COOKIE}={token}"}
    ) as context:
        page = await context.new_page()
        await page.goto(url + path)
        yield shows


@asynccontextmanager
async def _followed(url: str, path: str, token: str) -> AsyncIterator[_Shows]:
    """Asks as the page's script does. People's browsers do not share the two cores of the server."""
    changes, shown = Changes(), list[bool]()

    async def follow() -> NoReturn:
        headers = {"Cookie": f"{SESSION_COOKIE}={token}", "Page-Load": token[:8]}
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            while True:
                async with session.get(f"{url}/view{path}", headers=headers) as response:
                    if response.status == 200:
                        headers["If-None-Match"] = response.headers["ETag"]
                        shown[:] = [bool(_SUSPENDED.search(await response.text()))]
                        changes.notify()

    async def shows(is_suspended: bool) -> None:
        async for _ in changes:
            if shown == [is_suspended]:
                return

    task = asyncio.create_task(follow())
    try:
        yield shows
    finally:
        await stop([task])


def _mebibytes(pid: int) -> tuple[int, int]:
    """Returns the resident memory now, and its peak."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmRSS"].split()[0]) // 1024, int(fields["VmHWM"].split()[0]) // 1024
