"""Compares what items and blueprints get from a Source with what the real tools see in a clone.

Each reader must get the same, or be refused with the name of an entry that is unsound and that it reads.
"""

import json
import os
import random
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from landscaper.api.kinds.deployitem import ItemSource
from landscaper.api.kinds.source import Pin
from landscaper.base.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.operations.files.local_sources import read_checkout
from landscaper.sandbox.tools import fetch_tools
from landscaper.sdk import ChartStore, Job, parse_objects
from landscaper.sources.access import AccessPolicy
from landscaper.sources.build.kustomize import Kustomize
from landscaper.sources.fetcher import Fetcher
from tests.differential.trees import AGE_KEY, draw, git, sops
from tests.remotes import needs
from tests.tenant import run

SEEDS = range(int(os.environ.get("LANDSCAPER_TREES", "12")))
FOLDERS = {
    "chart": ("chart/",),
    "overlay": ("overlay/", "shared/", "bases/"),
    "scanned": ("scanned/",),
    "module": ("module/", "settings/"),
    "blueprint": ("blueprint/",),
}


class FetcherWithKey(Fetcher):
    async def secret(self, namespace, name):
        return {"key": AGE_KEY.read_bytes()}


class OfflineJob(Job):
    """A job with no item behind it, which can only fetch its files."""

    def __init__(self, fetcher, source, resources):
        self.namespace, self.resources = "", resources
        self.spec, self.services = SimpleNamespace(source=source), SimpleNamespace(fetcher=fetcher)
        self.channel, self.inputs = SimpleNamespace(secrets=[]), SimpleNamespace(withholds_secrets=False)


def in_order(objects):
    return sorted(objects, key=lambda obj: json.dumps(obj, sort_keys=True))


async def objects_from(*command):
    ran = await run(*command)
    return None if ran.status else in_order(parse_objects(ran.out.encode(), "the output"))


async def seen_by_tofu(module):
    ran = await run("tofu", "console", cwd=module, stdin=b"jsonencode(local.hashes)")
    hashes = {} if ran.status else json.loads(json.loads(ran.out))
    # tofu writes this file itself.
    return {name: hashes[name] for name in hashes if not name.endswith(".lock.info")}


async def by_real_tools(clone, reader):
    if reader == "module":
        return await seen_by_tofu(clone / reader)
    if reader == "chart":
        return await objects_from("helm", "template", clone / reader)
    if reader == "overlay":
        return await objects_from(
            "kustomize", "build", "--load-restrictor=LoadRestrictionsNone", clone / reader
        )
    if reader == "blueprint":
        entries = (entry for entry in (clone / reader).rglob("*") if not entry.is_dir())
        return {str(entry.relative_to(clone)): entry.read_bytes() for entry in entries}
    files = [
        file for folder in ("", "deep", "example.com") for file in (clone / reader / folder).glob("*.yaml")
    ]
    return in_order(obj for file in files for obj in parse_objects(file.read_bytes(), file.name))


async def by_landscaper(job, reader):
    if reader == "chart":
        return await objects_from("helm", "template", await ChartStore(job).from_source())
    if reader == "module":
        return await seen_by_tofu((await job.source()).folder)
    if reader == "blueprint":
        fetched = await job.services.fetcher.files("", job.spec.source.pin)
        stored = Folder.from_inline(fetched.subfolder(reader).to_inline())
        return {f"{reader}/{name}": stored.read(name) for name in stored.all_files()}
    return in_order(await Kustomize(job.scratch()).build(await job.source(decrypt=False)))


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_reader_gets_what_the_real_tools_see_or_is_refused_by_name(seed, tmp_path, monkeypatch):
    needs("git")
    tools = await fetch_tools()
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    tree, clone = draw(tmp_path / "repository", random.Random(seed), tools), tmp_path / "clone"
    git(tmp_path, "clone", "--recurse-submodules", tree.root, clone)
    pin = Pin(
        kind="git",
        url=str(tree.root),
        revision=git(tree.root, "rev-parse", "HEAD"),
        recurse_submodules=tree.has_submodules,
        decryption={"name": "keys"} if tree.has_keys else None,
    )
    fetcher = FetcherWithKey(None, AccessPolicy(local_paths=True))
    if tree.has_submodules:
        assert read_checkout(clone) == await fetcher.files("", pin), "`--source` sees other files"
    # Each submodule has this file, which is no part of any commit.
    for file in list(clone.glob("*/**/.git")):
        file.unlink()
    for path, kind in tree.plain.items():
        flags = f"--input-type={kind}", f"--output-type={kind}"
        (clone / path).write_bytes(sops(tools, "decrypt", (clone / path).read_bytes(), *flags))

    for reader, folders in FOLDERS.items():
        # The controller has no keys for a blueprint's templates.
        unsound = {*tree.unsound, *(tree.plain if reader == "blueprint" else ())}
        read = [path.partition("/")[2] for path in unsound if path.startswith(folders)]
        async with AsyncExitStack() as resources:
            ours = by_landscaper(OfflineJob(fetcher, ItemSource(pin=pin, path=reader), resources), reader)
            if read:
                with pytest.raises(BadInput) as refusal:
                    await ours
                assert any(name in str(refusal.value) for name in read), reader
            else:
                assert (theirs := await by_real_tools(clone, reader)), reader
                assert await ours == theirs, reader
