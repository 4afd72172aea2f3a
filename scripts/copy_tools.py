"""Copies the programs that the deployers call into a folder, for the image."""

import asyncio
import shutil
import sys

from landscaper.sandbox.tools import fetch_tools

tools = asyncio.run(fetch_tools())
for program in ("helm", "kustomize", "tofu"):
    shutil.copy(tools / program, sys.argv[1])
