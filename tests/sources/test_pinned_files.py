"""Tests which files of a Source a deployer gets for an item."""

import asyncio
from dataclasses import dataclass

import pytest

from landscaper.api.kinds.deployitem import ItemSource
from landscaper.api.kinds.source import Pin, Source
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.formats import trees
from landscaper.sources.access import AccessPolicy
from landscaper.sources.build.checkouts import source_files
from landscaper.sources.fetcher import Fetcher

FILES = {"apps/web/it.yaml": "web", "apps/db/it.yaml": "db", "base/it.yaml": "base"}


@dataclass
class OneSource:
    """Stands in for the API server."""

    pin: Pin

    async def get(self, kind, key):
        assert (kind, key) == (Source.kind, Key("team", "platform"))
        return Source.manifest(key, spec={"git": {"url": self.pin.url}}, status={"pin": self.pin.to_json()})


def new_fetcher(client=None):
    return Fetcher(client, AccessPolicy(local_paths=True))


async def committed(repository, files):
    return Pin(kind="git", url=str(repository.folder), revision=await repository.commit(files))


async def test_an_item_gets_only_the_files_at_its_paths_or_all_if_it_names_none(repository):
    source, fetcher = ItemSource(pin=await committed(repository, FILES), path="apps/web"), new_fetcher()
    narrowed = await source_files(fetcher, "team", source.replace(paths=("apps/web", "base")))
    assert narrowed.files.keys() == {"apps/web/it.yaml", "base/it.yaml"}
    assert (await source_files(fetcher, "team", source)).files.keys() == FILES.keys()


async def test_a_misspelt_folder_and_too_many_files_are_refused_with_the_way_out(repository, monkeypatch):
    monkeypatch.setattr(trees, "SIZE_LIMIT", 2**20)
    pin, fetcher = await committed(repository, FILES | {"large": "x" * 2**20}), new_fetcher()
    with pytest.raises(BadInput, match=r'no folder "aps/webb" \(did you mean "apps/web"\?\)'):
        await source_files(fetcher, "team", ItemSource(pin=pin, path="aps/webb", paths=("aps/webb",)))
    with pytest.raises(BadInput, match=r"1 MiB.* source\.include"):
        await source_files(fetcher, "team", ItemSource(pin=pin, path="apps/web"))


async def test_a_commit_that_is_gone_is_replaced_only_by_the_same_files_of_the_same_source(repository):
    old = await committed(repository, FILES)
    tree = await new_fetcher().tree("team", old)
    web, db = [
        ItemSource(name="platform", pin=old, path=path, paths=(path,)).replace(
            digest=await asyncio.to_thread(tree.digest, [path])
        )
        for path in ("apps/web", "apps/db")
    ]
    await repository.git("checkout", "--orphan", "rewritten")
    new = await committed(repository, {"apps/db/it.yaml": "changed"})
    await repository.git("branch", "-M", "main")
    await repository.git("reflog", "expire", "--expire=now", "--all")
    await repository.git("gc", "--prune=now")

    files = await source_files(new_fetcher(OneSource(new)), "team", web)
    assert files.files == {"apps/web/it.yaml": b"web"}
    for current, source in ((new, db), (new.replace(ignore="*.md"), web)):
        with pytest.raises(BadInput, match=old.revision):
            await source_files(new_fetcher(OneSource(current)), "team", source)
