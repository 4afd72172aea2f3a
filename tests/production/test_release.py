import os
import zipfile

from hatchling.builders.wheel import WheelBuilder

from landscaper.sandbox.tools import fetch_tools
from tests.pages import ROOT
from tests.tenant import run


async def test_actionlint_accepts_the_release_workflow():
    tools = await fetch_tools(("actionlint==1.7.12", "shellcheck"))
    workflow = ROOT / ".github/workflows/release.yaml"
    ran = await run(tools / "actionlint", workflow, env={"PATH": f"{tools}:{os.defpath}"})
    assert (ran.status, ran.out, ran.err) == (0, "", "")


def test_the_wheel_has_the_files_of_the_web_view(tmp_path):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = (file for file in (ROOT / "landscaper/web").rglob("*.*") if file.suffix != ".pyc")
    wanted = {str(file.relative_to(ROOT)) for file in files}
    with zipfile.ZipFile(built) as wheel:
        assert "landscaper/web/static/index.html" in wanted <= set(wheel.namelist())
