"""Tests of the checks on archives and git addresses, and of the content cache. They open no connection."""

import asyncio
import gzip
import io
import tarfile

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.archives import unpack
from landscaper.formats.folders import SIZE_LIMIT
from landscaper.formats.hosts import HostPolicy
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.cache import ContentCache
from landscaper.sources.git.repository import git_remote
from tests.remotes import archive


def tar_of(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, kind, content in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            member.size, member.linkname = (len(content), "") if kind == tarfile.REGTYPE else (0, content)
            tar.addfile(member, io.BytesIO(content) if member.size else None)
    return packed.getvalue()


def test_links_inside_an_archive_become_copies():
    members = [
        ("./shared/a", tarfile.REGTYPE, b"a"),
        ("app/folder", tarfile.SYMTYPE, "../shared"),
        ("app/file", tarfile.SYMTYPE, "folder/a"),
        ("hard", tarfile.LNKTYPE, "shared/a"),
        ("shared/loop", tarfile.SYMTYPE, "."),
        ("device", tarfile.CHRTYPE, ""),
    ]
    assert unpack(tar_of(*members)).files == dict.fromkeys(
        ("shared/a", "app/folder/a", "app/file", "hard"), b"a"
    )


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (("a/../../x", tarfile.REGTYPE, b"x"), "leads out"),
        (("/x", tarfile.REGTYPE, b"x"), "absolute path"),
        (("a/link", tarfile.SYMTYPE, "../.."), "leads out"),
        (("link", tarfile.SYMTYPE, "/etc"), "leads out"),
        (("link", tarfile.LNKTYPE, "../x"), "leads out"),
    ],
)
def test_an_archive_cannot_reach_outside(member, cause):
    with pytest.raises(BadInput, match=cause):
        unpack(tar_of(member))


def test_an_archive_past_the_limit_or_damaged_is_refused():
    with pytest.raises(BadInput, match="more than 64 MiB"):
        unpack(gzip.compress(tar_of(("big", tarfile.REGTYPE, bytes(SIZE_LIMIT + 1))), 1))
    copies = [(f"link{number}", tarfile.SYMTYPE, "big") for number in range(70)]
    with pytest.raises(BadInput, match="more than 64 MiB"):
        unpack(tar_of(("big", tarfile.REGTYPE, bytes(2**20)), *copies))
    with pytest.raises(BadInput, match="no tar archive"):
        unpack(b"<html>")
    with pytest.raises(BadInput, match="damaged"):
        unpack(archive({"a": "x" * 600, "b": "y"})[:-8])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("--upload-pack=touch x", "must be a URL"),
        ("ext::sh -c x", "must be a URL"),
        ("ssh://-oProxyCommand=x/repo", "must be a URL"),
        ("/srv/repository", "--allow-local-sources"),
        ("file:///srv/repository", "--allow-local-sources"),
        ("https://user:password@127.0.0.1/repo", "holds credentials"),
        ("https://other.test/repo", "--allowed-hosts"),
        ("git@other.test:repo", "--allowed-hosts"),
        ("http://allowed.test/repo", "plainHttp"),
        ("git@127.0.0.1:repo", '"identity" and "known_hosts"'),
    ],
)
async def test_a_git_address_is_checked_before_git_sees_it(url, cause):
    with pytest.raises(BadInput, match=cause):
        async with git_remote(
            url, Credentials(), AccessPolicy(HostPolicy(("127.0.0.1", "allowed.test"))), False
        ):
            pass


async def test_the_cache_fetches_once_and_evicts_the_oldest_beyond_its_size():
    fetched, cache = [], ContentCache(size=25_000)

    async def get(digest):
        async def fetch():
            fetched.append(digest)
            return digest * 10_000

        return await cache.fetched(digest, fetch, len)

    await asyncio.gather(get("a"), get("a"))
    for digest in "bacab":
        await get(digest)
    assert fetched == ["a", "b", "c", "b"]
