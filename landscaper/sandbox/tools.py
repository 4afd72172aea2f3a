"""Fetches the programs that a local control plane needs from conda-forge, once per machine."""

import asyncio
import fcntl
import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from landscaper.base.digests import digest
from landscaper.base.errors import BadInput

DEPLOYER_PACKAGES = ("kubernetes-helm==4.2.0", "kustomize==5.8.1", "opentofu==1.11.5", "go-sops==3.13.1")
_PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-server==1.34.3",
    "kubernetes-client==1.34.3",
    *DEPLOYER_PACKAGES,
    "terraform-provider-local==2.9.0",
    "terraform-provider-random==3.9.0",
    "terraform-provider-tls==4.3.0",
)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "landscaper"


async def fetch_tools(packages: tuple[str, ...] = _PACKAGES) -> Path:
    """Fetches the programs unless they are cached, and returns the folder that holds them."""
    prefix = cache_folder() / f"tools-{digest(packages, 8)}"
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / ".lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not complete.exists():
                await _install(prefix, packages)
                if packages == _PACKAGES:
                    _mirror_providers(prefix)
                complete.touch()
    return prefix / "bin"


async def program(name: str) -> str:
    """Returns the path of a program: the one on the user's PATH, or else a fetched one."""
    if found := shutil.which(name):
        return found
    if not find_spec("rattler"):
        raise BadInput(
            f"this needs the program {name}; install it, or: pip install 'kube-landscaper[sandbox]'"
        )
    return str(await fetch_tools() / name)


def terraform_settings(tools: Path) -> Path:
    return tools.parent / "providers.tfrc"


def _mirror_providers(prefix: Path) -> None:
    """Makes the fetched providers work offline, under the names of both registries."""
    cache = prefix / "plugins"
    shutil.rmtree(cache / "registry.opentofu.org", ignore_errors=True)
    shutil.copytree(cache / "registry.terraform.io", cache / "registry.opentofu.org", copy_function=os.link)
    providers = json.dumps(sorted(folder.relative_to(cache).as_posix() for folder in cache.glob("*/*/*")))
    terraform_settings(prefix / "bin").write_text(
        "provider_installation {\n"
        f"  filesystem_mirror {{\n    path = {json.dumps(str(cache), ensure_ascii=False)}\n  }}\n"
        f"  direct {{\n    exclude = {providers}\n  }}\n"
        "}\n"
    )


async def _install(prefix: Path, packages: tuple[str, ...]) -> None:
    try:
        import rattler
    except ImportError:
        raise BadInput(
            "a local control plane needs an extra: pip install 'kube-landscaper[sandbox]'"
        ) from None
    print(f"Fetching from conda-forge into {prefix}: {', '.join(packages)}", file=sys.stderr)
    try:
        gateway = rattler.Gateway(cache_dir=cache_folder() / "index", show_progress=True)
        records = await rattler.solve(
            ["conda-forge"], packages, gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_folder() / "packages", show_progress=True)
    except Exception as error:  # rattler's errors have no common base.
        raise BadInput(f"cannot fetch the programs from conda-forge: {error}") from None
