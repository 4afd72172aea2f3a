"""Starts the machine's own Chromium, for the tests, the benchmark and the screenshot of the web view."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Browser, async_playwright

PROGRAM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@asynccontextmanager
async def chromium(*more_hosts: str) -> AsyncIterator[Browser]:
    if not PROGRAM:
        raise SystemExit("This needs Chromium. On Debian, run: apt-get install chromium")
    # The browser's own services must not leave this machine.
    reachable = ", ".join(f"EXCLUDE {host}" for host in ("127.0.0.1", "localhost", *more_hosts))
    flags = [f"--host-resolver-rules=MAP * ~NOTFOUND, {reachable}", "--no-proxy-server", "--disable-quic"]
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=PROGRAM, args=flags) as browser,
    ):
        yield browser
