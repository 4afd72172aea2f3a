import os

from landscaper.sandbox.tools import fetch_tools
from tests.pages import ROOT
from tests.tenant import run


async def test_actionlint_accepts_the_release_workflow():
    tools = await fetch_tools(("actionlint==1.7.12", "shellcheck"))
    workflow = ROOT / ".github/workflows/release.yaml"
    ran = await run(tools / "actionlint", workflow, env={"PATH": f"{tools}:{os.defpath}"})
    assert (ran.status, ran.out, ran.err) == (0, "", "")
