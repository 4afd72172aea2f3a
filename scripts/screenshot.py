"""Takes the README's screenshot of the web view, on a local control plane with the example shop."""

import asyncio
import tempfile
from pathlib import Path

from playwright.async_api import expect

from landscaper.cli.cluster.apply import apply_files
from landscaper.cli.files.objects import load_objects
from landscaper.cli.ui.addresses import address
from landscaper.cli.ui.server import serving
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.sdk.deployer import installed_deployers
from scripts.browser import chromium

_ROOT = Path(__file__).parents[1]
_FILES = str(_ROOT / "examples" / "shop"), str(_ROOT / "scripts" / "screenshot.yaml")
_PATIENCE_MS = 600_000


async def _take(folder: Path) -> None:
    async with (
        control_plane(folder) as plane,
        components(plane, installed_deployers()),
        serving(plane.client, port=0) as origin,
        chromium() as browser,
    ):
        await apply_files(plane.client, load_objects(_FILES, recursive=False))
        page = await browser.new_page(viewport={"width": 1500, "height": 560}, device_scale_factor=1.5)
        graph = address("/graph", open="Installation/shop", select="Installation/dns")
        await page.goto(origin.replace("/#", f"{graph}#"))
        await expect(page.locator(".edge.failing")).to_have_count(1, timeout=_PATIENCE_MS)
        await page.get_by_role("button", name="Fit").click()
        await page.screenshot(path=_ROOT / "docs" / "web-view.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        asyncio.run(_take(Path(made)))
