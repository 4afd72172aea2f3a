"""Changes the files of random repositories, and lets the real tools judge which changes an item may ignore.

A run of a tool is costly and a digest is cheap. So each round makes all the changes that leave an item's
digest alone, one after the other, and the tool must then give what it gave before. Between rounds, it makes a
change that does count, so that broken repositories and new files have their turn too.
"""

import json
import os
import random
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from landscaper.api.kinds.deployitem import ItemSource
from landscaper.api.kinds.source import Pin
from landscaper.base.errors import BadInput
from landscaper.engine.reads import paths_read, query_of
from landscaper.formats.patterns import EVERYTHING
from landscaper.formats.trees import Tree
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.access import AccessPolicy
from landscaper.sources.build.checkouts import checked_out
from landscaper.sources.build.kustomize import BuildOptions, Kustomize
from landscaper.sources.fetcher import Fetcher
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.fetching import ChartsInMemory
from landscaper_deployers.helm.values import as_yaml, with_all_values
from landscaper_deployers.terraform.config import TerraformConfig
from landscaper_deployers.terraform.modules import current_module
from tests import builders
from tests.differential import repositories
from tests.differential.test_checkouts import OfflineJob, in_order, objects_from
from tests.differential.trees import git
from tests.remotes import needs
from tests.tenant import run

SEEDS = range(int(os.environ.get("LANDSCAPER_READS", "2")))
ROUNDS = 2
FAILED = None


async def helm_template(chart, *flags):
    ran = await run("helm", "template", "--include-crds", chart, *flags)
    return FAILED if ran.status else sorted(document.strip() for document in ran.out.split("---\n"))


async def tofu_apply(folder, variables, scratch):
    (scratch / "variables.json").write_text(json.dumps(variables))
    (scratch / "out").write_text("")
    flags = f"-var-file={scratch / 'variables.json'}", "-no-color"
    for command in (["get"], ["apply", "-auto-approve", "-input=false"]):
        ran = await run("tofu", *command, *flags, cwd=folder, env=os.environ | {"OUT": str(scratch / "out")})
        if ran.status:
            return FAILED
    return json.loads((folder / "terraform.tfstate").read_text())["outputs"], (scratch / "out").read_text()


@dataclass
class Judge:
    """Runs an item's tool on a whole checkout, and its deployer on some files of a commit."""

    item: repositories.Item
    home: Path
    fetcher: Fetcher

    def commit(self, repository):
        repository.write_to(self.home / "checkout")
        places = "--git-dir", self.home / "origin", "--work-tree", self.home / "checkout"
        git(self.home, *places, "add", "--all")
        git(self.home, *places, "commit", "--quiet", "--allow-empty", "--message=next")
        return Pin(
            kind="git", url=str(self.home / "origin"), revision=git(self.home, *places, "rev-parse", "HEAD")
        )

    async def by_real_tool(self):
        """Judges the last commit. No tool scans a folder or packs blueprints, so only the deployer tells."""
        folder, config = self.home / "checkout" / self.item.path, self.item.config
        if self.item.type == "terraform":
            for name, text in config.get("files", {}).items():
                (folder / name).write_text(text)
            return await tofu_apply(folder, config.get("variables", {}), self.home)
        if self.item.type == "helm":
            if (await run("helm", "dependency", "build", "--skip-refresh", folder)).status:
                return FAILED
            files = [
                f"--values={folder / name}" for name in config["valuesFiles"] if (folder / name).exists()
            ]
            given = [
                f"--set-json={name}={json.dumps(text)}" for name, text in config.get("values", {}).items()
            ]
            return await helm_template(folder, *files, *given)
        if "dropFields" in config.get("fromSource", {}):
            return FAILED
        return await objects_from("kustomize", "build", "--load-restrictor=LoadRestrictionsNone", folder)

    async def by_deployer(self, pin, paths):
        async with AsyncExitStack() as resources:
            job = OfflineJob(self.fetcher, ItemSource(pin=pin, path=self.item.path, paths=paths), resources)
            try:
                return await self._built(job, self.item.config)
            except BadInput:
                return FAILED

    async def _built(self, job, config):
        if self.item.type == "terraform":
            job.inputs.config = TerraformConfig.model_validate(config)
            module = await current_module(job)
            return await tofu_apply(module.checkout.folder, module.config.variables, self.home)
        if self.item.type == "helm":
            job.inputs.config = HelmConfig.model_validate(config | {"name": "it"})
            merged, chart = await with_all_values(job, await ChartsInMemory(job).from_source(), {})
            (self.home / "values.json").write_bytes(as_yaml(merged.values))
            return await helm_template(chart.write(job.scratch()), f"--values={self.home / 'values.json'}")
        options = BuildOptions.model_validate(config.get("fromSource", {}))
        return in_order(await Kustomize(job.scratch()).build(await job.source(decrypt=False), options))


def with_unnoticed_changes(repository, paths):
    """Returns the repository after all changes that keep the digest, and the changes that do not."""
    digest, selected, noticed = Tree(repository).digest(paths), Tree(repository).select(paths), []
    for change in repository.changes():
        changed = repository.changed(change)
        if selected.keys().isdisjoint(change) and Tree(changed).digest(paths) == digest:
            repository = changed
        else:
            noticed.append(change)
    return repository, noticed


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["overlay", "scanned", "chart", "module"])
async def test_a_change_that_keeps_the_digest_keeps_what_the_tool_gives(kind, seed, tmp_path, monkeypatch):
    needs("git")
    monkeypatch.setenv("PATH", f"{await fetch_tools()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    repository = repositories.Repository(random.Random(f"{kind} {seed}"))
    item = getattr(repositories, kind)(repository)
    query = query_of(item.type, item.path, item.config)
    if item.needs is not None and paths_read(Tree(repository), query) == (EVERYTHING,):
        query = query_of(item.type, item.path, item.config, item.needs)
    git(tmp_path, "init", "--bare", "origin")
    judge = Judge(item, tmp_path, Fetcher(None, AccessPolicy(local_paths=True)))
    is_manifest = item.type == "kubernetes-manifest"

    paths = paths_read(Tree(repository), query)
    others = repository.changed(dict.fromkeys(item.unrelated, "changed"))
    assert Tree(others).digest(paths) == Tree(repository).digest(paths), f"{paths} is too wide"

    for number in range(ROUNDS):
        paths = paths_read(Tree(repository), query)
        before = judge.commit(repository)
        theirs, ours = await judge.by_real_tool(), await judge.by_deployer(before, paths)
        assert number or ours is not FAILED, "the repository was drawn wrongly, or a file is missing"
        # With all files, a deployer may refuse a dangling link that the tool would never open.
        if not is_manifest and (ours is FAILED or ours != theirs):
            assert ours == await judge.by_deployer(before, (EVERYTHING,)), f"it needs more than {paths}"

        repository, noticed = with_unnoticed_changes(repository, paths)
        after = judge.commit(repository)
        trees = [await judge.fetcher.tree("", pin) for pin in (before, after)]
        assert trees[0].digest(paths) == trees[1].digest(paths)
        assert paths_read(trees[1], query) == paths
        assert await judge.by_real_tool() == theirs, f"the tool reads more than {paths}"
        if is_manifest:
            assert await judge.by_deployer(after, (EVERYTHING,)) == ours, f"it reads more than {paths}"
        repository = repository.changed(noticed[0] | noticed[1])


def _inline(change):
    links = {path: content for path, content in change.items() if isinstance(content, repositories.Link)}
    return change | {path: {"$type": "symlink", "value": link.target} for path, link in links.items()}


@pytest.mark.parametrize("seed", SEEDS[::5])
async def test_an_item_gets_a_job_for_each_commit_that_changes_its_objects(
    in_memory, seed, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{await fetch_tools()}{os.pathsep}{os.environ['PATH']}")
    repository = repositories.Repository(random.Random(f"engine {seed}"))
    drawn = repositories.overlay(repository)
    main = builders.item("main") | {"source": {"name": "repo", "path": drawn.path, "include": drawn.needs}}

    async def commit(change):
        """Returns the item's job, and the objects that a build of all files gives."""
        files = in_memory.cluster.trees[await in_memory.commit(_inline(change))].folder([EVERYTHING])
        await in_memory.put(builders.installation("app", builders.blueprint(main)))
        checkout = await checked_out(files, Path(tempfile.mkdtemp(dir=tmp_path)), drawn.path)
        try:
            return await in_memory.job_id("app/main"), await Kustomize(tmp_path).build(checkout)
        except BadInput:
            return await in_memory.job_id("app/main"), FAILED

    job, objects = await commit(repository.entries)
    assert objects
    assert await commit(dict.fromkeys(drawn.unrelated, "changed")) == (job, objects)
    differences = 0
    for change in [change for change in repository.changes() if change.keys() & repository.entries][:8]:
        job = await in_memory.job_id("app/main")
        new_job, new_objects = await commit(change)
        assert new_job != job or new_objects == objects, change
        differences += new_objects != objects
        await in_memory.commit(_inline({path: repository.entries.get(path) for path in change}))
    assert differences
