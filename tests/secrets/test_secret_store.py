"""Tests of the store that keeps values in Secrets, and of the way in which it splits large ones."""

import hashlib
import random

import pytest

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, joined_parts, split_into_parts
from landscaper.base.errors import BadInput
from landscaper.kube.errors import Conflict
from landscaper.kube.secrets import Parts, SecretStore


def parts_of(tenant, owner):
    selector = {"owner": owner}
    return Parts(SecretStore(tenant.client, tenant.namespace, selector), owner, selector)


@pytest.mark.parametrize(("size", "count"), [(0, 0), (1, 1), (2**20, 1), (2**20 + 1, 2), (3 * 2**20, 3)])
def test_a_value_is_whole_again_after_a_split_even_if_parts_repeat(size, count):
    for content in (random.Random(size).randbytes(size), bytes(size)):
        order, parts = split_into_parts(content, "it")
        assert len(order) == count
        assert all(len(part["part"]) <= SECRET_SIZE_LIMIT for part in parts.values())
        assert joined_parts(order, parts) == content


def test_a_part_is_named_for_its_content_and_the_salt():
    assert split_into_parts(b"abc", "it")[0] == [f"it-{hashlib.sha256(b'abc').hexdigest()[:32]}"]
    assert split_into_parts(b"abc", "it", "1")[0] != split_into_parts(b"abc", "it", "2")[0]


@pytest.mark.parametrize("damaged", [None, {"other": b""}])
def test_a_value_with_a_lost_part_is_refused_with_the_name_of_that(damaged):
    with pytest.raises(BadInput, match='the Secret "second" with a part'):
        joined_parts(["first", "second"], {"first": {"part": b"a"}, "second": damaged})


async def test_large_values_are_stored_once_and_deleted_apart_from_those_of_other_owners(tenant):
    mine, theirs = parts_of(tenant, "mine"), parts_of(tenant, "theirs")
    content = random.Random(0).randbytes(5 * SECRET_SIZE_LIMIT + 1)
    order, others = await mine.store(content), await theirs.store(b"small")
    assert await mine.store(content) == order
    assert await mine.load(order) == content
    await mine.delete(await mine.listed())
    assert [secret["metadata"]["name"] for secret in await tenant.all("Secret")] == others
    await theirs.delete(others)


async def test_a_state_is_not_saved_over_a_newer_one_and_outlasts_a_deletion(tenant):
    store = SecretStore(tenant.client, tenant.namespace)
    first = await store.save("it", {"state": b"1"}, None)
    assert first["metadata"]["finalizers"] == [names.SECRET_FINALIZER]
    await store.save("it", {"state": b"2"}, first)
    for outdated in (None, first):
        with pytest.raises(Conflict):
            await store.save("it", {"state": b"3"}, outdated)
    await tenant.kubectl("delete", "secret/it", "--wait=false")
    await store.keep("it", {})
    assert await store.read("it") == {"state": b"2"}
    await store.delete("it")
    assert await store.read("it") is None
