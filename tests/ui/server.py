"""Runs `landscaper ui` as a process, and talks to it without a browser."""

import asyncio
import html
import re
from contextlib import asynccontextmanager

import aiohttp

from tests.launcher import landscaper_program
from tests.tenant import PATIENCE


class Server:
    def __init__(self, address, process=None):
        self.address, self.process = address, process
        self.origin, self.token = address.split("/#token=")

    async def request(self, path, method="GET", **headers):
        """Sends what the page's own script would. A header that is given as None is left out."""
        usual = {"Authorization": f"Bearer {self.token}", "Origin": self.origin}
        given = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        sent = {name: value for name, value in given.items() if value is not None}
        async with aiohttp.request(method, self.origin + path, headers=sent) as response:
            return response.status, response.headers, await response.text()

    async def until(self, path, wanted):
        tag = None
        async with asyncio.timeout(PATIENCE):
            while True:
                _, headers, text = await self.request(f"/view{path}", If_None_Match=tag)
                if wanted in text:
                    return text
                tag = headers.get("ETag", tag)

    async def crawl(self):
        """Returns each page that links lead to. The graph, with its countless addresses, is read unfolded."""
        pages, waiting = {}, ["/"]
        await self.until("/", 'class="live"')
        for path in waiting:
            status, _, text = await self.request(f"/view{path}")
            assert status == 200, path
            pages[path] = await self.until(path, "</button>") if "working out" in text else text
            assert "Internal error" not in pages[path], path
            for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', pages[path])):
                is_variant = path.startswith("/graph") and link.startswith("/graph")
                if link not in waiting and (not is_variant or ("*" in link and "*" not in path)):
                    waiting.append(link)
        return pages

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            async with asyncio.timeout(PATIENCE):
                _, errors = await self.process.communicate()
            assert (self.process.returncode, b"Traceback" in errors) == (0, False), errors.decode()


@asynccontextmanager
async def serving(kubeconfig, *arguments):
    pipe, command = asyncio.subprocess.PIPE, ["ui", f"--kubeconfig={kubeconfig}", "--port=0", *arguments]
    process = await asyncio.create_subprocess_exec(landscaper_program(), *command, stdout=pipe, stderr=pipe)
    async with asyncio.timeout(PATIENCE):
        address = await process.stdout.readline()
    assert address, (await process.communicate())[1].decode()
    server = Server(address.decode().strip(), process)
    try:
        yield server
    finally:
        await server.stop()
