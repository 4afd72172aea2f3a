"""Measures the web view in Chromium: page loads, and the time until a change shows."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import click
from playwright.async_api import Browser, Page

from benchmarks.objects import installation
from benchmarks.runs import Driver, prepare, until_idle
from landscaper.api.builtin import NAMESPACE
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane
from scripts.browser import chromium

LARGE, DRAWN = "scale", "graph"
_BATCH = 1000
_COLUMN = 25
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
# A wait of Playwright's own polls at growing intervals, which would count as time.
APPEARED = """selector => new Promise(done => {
  const check = () => document.querySelector(selector) ? done() : setTimeout(check, 5);
  check();
})"""


@click.command()
@click.option("--total", default=10000, show_default=True, help="How many Installations in all.")
@click.option("--nodes", default=500, show_default=True, help="How many of them are in the graph.")
@click.option("--repeat", default=10, show_default=True, help="How often each time is taken.")
@click.option("--dir", "kept", type=click.Path(path_type=Path), help="Keep the cluster in this folder.")
def ui(total: int, nodes: int, repeat: int, kept: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_measure(kept or Path(folder), total, nodes, repeat))


async def _measure(folder: Path, total: int, nodes: int, repeat: int) -> None:
    async with control_plane(folder) as plane, components(plane, ["manifest"]), chromium() as browser:
        if not await plane.client.get(NAMESPACE, Key("", LARGE)):
            await fill(plane, total, nodes)
        await until_idle(plane)
        started = time.perf_counter()
        async with _serving(plane) as (address, pid):
            page = await _load(browser, address, "/", ".rows li")
            click.echo(f"from the start of `ui` to the first overview: {time.perf_counter() - started:.1f} s")
            await page.close()

            def loading(path: str, selector: str) -> Callable[[int], Awaitable[float]]:
                async def load(_: int) -> float:
                    began = time.perf_counter()
                    page = await _load(browser, address, path, selector)
                    seconds = time.perf_counter() - began
                    await page.close()
                    return seconds

                return load

            graph, last = f"/graph?namespace={DRAWN}", f'[id="node-Installation/app-{nodes - 1}"]'
            floor = await _report("a page without data", repeat, loading("/no-such-page", ".empty h2"))
            await _report(f"the overview of {total}", repeat, loading("/", ".rows li"), floor)
            await _report("a search", repeat, loading("/?q=app-77", ".rows li"), floor)
            await _report(f"a graph of {nodes}", repeat, loading(graph, last), floor)
            for name, path, suspended, resumed in (
                ("overview", "/", ".rows .suspended", "main:not(:has(.rows .suspended))"),
                ("graph", graph, ".node.suspended", "main:not(:has(.node.suspended))"),
            ):
                page = await _load(browser, address, path, ".live")
                await _report(f"a change in the {name}", repeat, _changing(plane, page, suspended, resumed))
                await page.close()
            peak = next(
                line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "VmHWM" in line
            )
            click.echo(f"peak memory of `ui`: {int(peak.split()[1]) // 1024} MiB")


async def fill(plane: ControlPlane, total: int, nodes: int) -> None:
    driver = Driver(plane.client)
    for namespace in (DRAWN, LARGE):
        await prepare(plane, namespace)
    await driver.create([_node(number) for number in range(nodes)])
    others = [installation(LARGE, number, False) for number in range(total - nodes)]
    for start in range(0, len(others), _BATCH):
        await driver.create(others[start : start + _BATCH])


def _node(number: int) -> Json:
    """Each node imports from one in the column before it, and depends on another one there."""
    obj, row = installation(DRAWN, number, True), number % _COLUMN
    spec, column_before = obj["spec"], number - row - _COLUMN
    if column_before < 0:
        spec["imports"]["data"], spec["values"] = [], {"value": "first"}
    else:
        spec["imports"]["data"] = [{"name": "value", "dataRef": f"link-{column_before + row}"}]
        spec["dependsOn"] = [f"app-{column_before + (7 * row + 1) % _COLUMN}"]
    return obj


@asynccontextmanager
async def _serving(plane: ControlPlane) -> AsyncIterator[tuple[str, int]]:
    command = "-m", "landscaper", "ui", "--port=0", f"--kubeconfig={plane.kubeconfig}"
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=pipe, stderr=nowhere)
    assert process.stdout
    try:
        yield (await process.stdout.readline()).decode().strip(), process.pid
    finally:
        process.terminate()
        await process.wait()


async def _load(browser: Browser, address: str, path: str, selector: str) -> Page:
    """Opens a page in a fresh profile, and returns once the selector's element is painted."""
    page = await browser.new_page()
    await page.goto(address.replace("/#", f"{path}#"))
    await page.evaluate(APPEARED, selector)
    await page.evaluate(PAINTED)
    return page


def _changing(plane: ControlPlane, page: Page, *selectors: str) -> Callable[[int], Awaitable[float]]:
    """Suspends and resumes an Installation in turn. The time counts from before the write is sent."""

    async def change(number: int) -> float:
        began = time.perf_counter()
        await plane.client.patch(
            Installation.kind, Key(DRAWN, "app-1"), {"spec": {"suspend": not number % 2}}
        )
        await page.evaluate(APPEARED, selectors[number % 2])
        await page.evaluate(PAINTED)
        return time.perf_counter() - began

    return change


async def _report(
    name: str, repeat: int, timed: Callable[[int], Awaitable[float]], floor: float = 0
) -> float:
    # An even number leaves nothing suspended.
    times = [await timed(number) for number in range(repeat + repeat % 2)]
    median = statistics.median(times)
    ratio = f", {median / floor:.1f} times a page without data" if floor else ""
    click.echo(f"{name}: median {median:.2f} s{ratio}; first {times[0]:.2f} s; longest {max(times):.2f} s")
    return median
