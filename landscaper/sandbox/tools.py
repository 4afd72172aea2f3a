"""Fetches the programs that a local control plane needs from conda-forge, once per machine."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput

PACKAGES = ("etcd==3.4.16", "kubernetes-server==1.34.3", "kubernetes-client==1.34.3")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "landscaper"


async def fetch_tools() -> Path:
    """Returns the folder that holds the programs."""
    prefix = cache_folder() / f"tools-{digest(PACKAGES, 8)}"
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / ".lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not complete.exists():
                await _install(prefix)
                complete.touch()
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise BadInput(
            "a local control plane needs an extra: pip install 'kube-landscaper[sandbox]'"
        ) from None
    print(f"Fetching from conda-forge into {prefix}: {', '.join(PACKAGES)}", file=sys.stderr)
    try:
        gateway = rattler.Gateway(cache_dir=cache_folder() / "index", show_progress=True)
        records = await rattler.solve(
            ["conda-forge"], PACKAGES, gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_folder() / "packages", show_progress=True)
    except Exception as error:  # rattler's errors have no common base.
        raise BadInput(f"cannot fetch the programs from conda-forge: {error}") from None
