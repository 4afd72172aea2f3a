"""Takes the README's screenshot of the web view, on a local control plane with the example shop."""

import asyncio
import tempfile
from pathlib import Path

from playwright.async_api import expect

from landscaper.api import names
from landscaper.cli import terminal
from landscaper.deployer.loading import installed_deployers
from landscaper.describe.addresses import address
from landscaper.operations.apply import apply_files
from landscaper.operations.files.objects import load_objects
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.web.server import serving
from scripts.browser import chromium

_ROOT = Path(__file__).parents[1]
_FILES = str(_ROOT / "examples" / "shop"), str(_ROOT / "scripts" / "screenshot.yaml")
_PATIENCE_MS = 600_000


async def _take(folder: Path) -> None:
    async with control_plane(folder) as plane:
        await apply_files(plane.client, terminal, load_objects(_FILES, recursive=False))
        async with components(plane, installed_deployers()), serving(plane.client, port=0) as origin:
            await _photograph(origin)


async def _photograph(origin: str) -> None:
    async with chromium() as browser:
        page = await browser.new_page(viewport={"width": 1520, "height": 640}, device_scale_factor=1.5)
        cache = f"Installation/{names.part_name('shop', 'cache')}"
        unfolded = ["Installation/shop", cache, f"Installation/{names.part_name('shop', 'database')}"]
        await page.goto(origin.replace("/#", address("/graph", open=unfolded, select=cache) + "#"))
        for state, count in (("succeeded", 4), ("failed", 3)):
            await expect(page.locator(f".node.{state}")).to_have_count(count, timeout=_PATIENCE_MS)
        await page.get_by_role("button", name="Fit").click()
        # Zooming in at the right edge gives the shop the room that its inputs had.
        await page.mouse.move(1130, 400)
        await page.mouse.wheel(0, -170)
        await page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        await page.screenshot(path=_ROOT / "docs" / "web-view.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        asyncio.run(_take(Path(made)))
