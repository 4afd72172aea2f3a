"""Follows the tutorial for examples/platform, with git's own HTTP server and a cluster of its own."""

import asyncio
import os

from aiohttp import web

from landscaper.sandbox.components import components, webhook
from landscaper.sandbox.tools import fetch_tools
from tests.pages import ROOT, follow_page
from tests.remotes import git_backend, serving
from tests.tenant import PATIENCE, Tenant, run


async def test_a_day_from_git(new_plane, repository, tmp_path, monkeypatch):
    await repository.git("config", "core.bare", "true")
    await repository.git("config", "http.receivepack", "true")
    alerts, recovered = [], asyncio.Event()

    async def receive(request):
        alerts.append(await request.json())
        if alerts[-1]["event"] == "Recovered":
            recovered.set()
        return web.Response()

    async with (
        serving(git_backend(repository)) as git_port,
        serving(receive) as alerts_port,
        new_plane() as plane,
        components(plane, ["manifest"]),
        webhook(plane),
    ):
        monkeypatch.setenv("REPOSITORY", f"http://127.0.0.1:{git_port}/repository")
        monkeypatch.setenv("ALERTS", f"http://127.0.0.1:{alerts_port}/alerts")
        await follow_page("tutorials/a-day-from-git.md", plane, tmp_path / "reader")
        async with asyncio.timeout(PATIENCE):
            await recovered.wait()
        assert await Tenant(plane, "team-a").data("app") == {"ingressClass": "public"}
        assert await Tenant(plane, "web-production").data("web", "Secret") == {
            "API_TOKEN": "b25seS1hbi1leGFtcGxlLXRva2Vu"
        }
        history = (await Tenant(plane, "platform").get("Fleet", "web"))["status"]["history"]
    (failure,) = (each for each in alerts if each["event"] == "Failed")
    assert (failure["subjects"], failure["commit"]) == (
        [{"kind": "Fleet", "name": "web"}],
        await repository.git("rev-parse", "main~1"),
    )
    assert 'web-dev: import "replicas" does not fit its schema' in failure["text"]
    assert [each["commit"] for each in history[:2]] == [
        await repository.git("rev-parse", f"main~{back}") for back in (3, 2)
    ]
    assert [each["by"] for each in history[1]["approvals"]] == ["admin"]


async def test_actionlint_accepts_the_examples_workflow():
    tools = await fetch_tools(("actionlint==1.7.12", "shellcheck"))
    workflow = ROOT / "examples/platform/.github/workflows/landscape.yaml"
    ran = await run(tools / "actionlint", workflow, env={"PATH": f"{tools}:{os.defpath}"})
    assert (ran.status, ran.out, ran.err) == (0, "", "")
