"""Copies the programs that the deployers call into a folder, for the images."""

import asyncio
import shutil
import sys
from pathlib import Path

from landscaper.sandbox.tools import DEPLOYER_PACKAGES, fetch_tools

tools, folder = asyncio.run(fetch_tools(DEPLOYER_PACKAGES)), Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for program in ("helm", "kustomize", "tofu", "sops"):
    shutil.copy(tools / program, folder)
