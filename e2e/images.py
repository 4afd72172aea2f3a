"""Builds the images that the tests run, with buildah and without pulling from any registry.

Public images are replaced by local ones of the same name, which hold Debian's builds of their programs.
"""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from landscaper.base.digests import digest
from landscaper.sandbox.tools import cache_folder

ROOT = Path(__file__).parent.parent
FOLDER = cache_folder() / "e2e"
IMAGE = "example.test/landscaper:e2e"
SPLIT = ("core", "manifest", "helm", "terraform")
WITH_PROVIDERS = f"{IMAGE}-providers"
FIRST_RELEASE = "example.test/landscaper:0.1.0"
FIRST_RELEASE_SOURCE = FOLDER / "0.1.0"
BUSYBOX = "docker.io/library/busybox:1.37"
SHOP = {
    name.partition(":")[0]: f"docker.io/library/{name}"
    for name in ("postgres:17", "memcached:1.6", "nginx:1.29")
}
ALL = (IMAGE, *(f"{IMAGE}-{each}" for each in SPLIT), WITH_PROVIDERS, FIRST_RELEASE, BUSYBOX, *SHOP.values())

_FIRST_RELEASE_COMMIT = "c935c3c"
_DEBIAN = "docker.io/library/debian:bookworm-slim"
_CA = os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
_BUILDAH = "buildah", f"--root={FOLDER / 'storage'}", f"--runroot={FOLDER / 'run'}"
_HERE = Path(__file__).parent / "public-images"


def build_all(tools):
    """Builds what has changed since the last call, and writes an archive of each image."""
    (FOLDER / "archives").mkdir(parents=True, exist_ok=True)
    if not _id_of(_DEBIAN):
        _bootstrap_debian()
    with ThreadPoolExecutor() as pool:
        for work in [pool.submit(_ours, tools), pool.submit(_others)]:
            work.result()
        list(pool.map(_export, ALL))
    for stale in set((FOLDER / "archives").iterdir()) - set(map(archive_of, ALL)):
        stale.unlink()


def archive_of(image):
    return FOLDER / "archives" / f"{digest([image, _id_of(image)], 16)}.tar"


def _ours(tools):
    certificates = [f"--build-arg={name}=/run/ca.crt" for name in ("PIP_CERT", "SSL_CERT_FILE")]
    index = [f"--build-arg={name}" for name in ("PIP_INDEX_URL",) if name in os.environ]
    for target in (*SPLIT, "all-in-one"):
        tag = IMAGE if target == "all-in-one" else f"{IMAGE}-{target}"
        _build(tag, ROOT / "deploy/Dockerfile", ROOT, f"--target={target}", *certificates, *index)
    with tempfile.TemporaryDirectory() as context:
        random = "registry.opentofu.org/hashicorp/random"
        shutil.copytree(tools.parent / "plugins" / random, Path(context, "providers", random))
        base = f"--build-arg=IMAGE={IMAGE}-terraform"
        _build(WITH_PROVIDERS, ROOT / "deploy/providers.Dockerfile", context, base)


def _others():
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(shutil.which("busybox"), context)
        _build(BUSYBOX, _HERE / "Dockerfile", context, "--target=busybox")
    for target, tag in (SHOP | {"python": "docker.io/library/python:3.12-slim"}).items():
        _build(tag, _HERE / "Dockerfile", _HERE, f"--target={target}")
    if not _id_of(FIRST_RELEASE):
        FIRST_RELEASE_SOURCE.mkdir(exist_ok=True)
        source = subprocess.check_output(["git", "archive", _FIRST_RELEASE_COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", FIRST_RELEASE_SOURCE], input=source, check=True)
        _build(FIRST_RELEASE, FIRST_RELEASE_SOURCE / "deploy/Dockerfile", FIRST_RELEASE_SOURCE, layers=False)


def _bootstrap_debian():
    slim = [f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("doc", "man", "locale", "info")]
    slim.append("--dpkgopt=path-include=/usr/share/doc/*/copyright")
    with tempfile.TemporaryDirectory() as context:
        _run("mmdebstrap", "--variant=apt", "--include=passwd", *slim, "bookworm", f"{context}/root.tar")
        Path(context, "Dockerfile").write_text("FROM scratch\nADD root.tar /\n")
        _build(_DEBIAN, f"{context}/Dockerfile", context)


def _build(tag, file, context, *flags, layers=True):
    print(f"building {tag}", flush=True)
    mounts = f"--volume={_CA}:/run/ca.crt:ro", f"--volume={cache_folder()}:/root/.cache/landscaper"
    flags = "--isolation=chroot", "--pull-never", f"--layers={str(layers).lower()}", *mounts, *flags
    _run(*_BUILDAH, "build", *flags, f"--file={file}", f"--tag={tag}", context)


def _export(image):
    if not (archive := archive_of(image)).exists():
        (draft := archive.with_suffix(".new")).unlink(missing_ok=True)
        _run(*_BUILDAH, "push", image, f"docker-archive:{draft}:{image}")
        draft.rename(archive)


def _id_of(image):
    found = subprocess.run([*_BUILDAH, "images", "--json", image], capture_output=True)
    return None if found.returncode else json.loads(found.stdout)[0]["id"]


def _run(*command):
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if ran.returncode:
        raise SystemExit(f"{ran.stdout[-4000:]}\nfailed: {' '.join(map(str, command))}")
