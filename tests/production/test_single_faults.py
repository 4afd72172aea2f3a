"""Makes one chosen request fail, where the fault test would hit it only by chance."""

import pytest

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key
from landscaper.jobs.management import Management
from landscaper.jobs.storage import store_exports
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, Unreachable
from landscaper.operations.move.transfer import remove
from tests.builders import data_object, ours


class Faulty(Client):
    """A client whose next request with a method in `errors` fails without being sent."""

    errors = None

    async def request(self, method, *arguments, **options):
        if error := self.errors.pop(method, None):
            raise error
        return await super().request(method, *arguments, **options)


@pytest.fixture
async def client(tenant):
    async with Faulty(tenant.client.connection) as made:
        made.errors = {}
        yield made


async def test_a_lock_is_released_and_deleted_although_the_first_requests_fail(tenant, client):
    async def work():
        client.errors["PUT"] = Unreachable("dropped")

    management = Management(client, Key(tenant.namespace, "item"))
    await management.with_lease("lock", lambda _: {}, print, work)
    assert "holderIdentity" not in (await tenant.get("Lease", "lock"))["spec"]
    client.errors["DELETE"] = Conflict("changed", 409, "Conflict")
    await management.discard_lease("lock")
    assert await tenant.all("Lease") == []
    assert not client.errors


async def test_exports_that_a_conflict_has_kept_out_do_not_count_as_stored(tenant, client):
    # The garbage collector would delete a Secret whose owner does not exist.
    owner = await tenant.put(ours("DeployItem", "item", spec={"type": "example.com/nobody"}))
    item = DeployItem.model_validate(owner)
    client.errors["POST"] = Conflict("the quota has changed", 409, "Conflict")
    with pytest.raises(Conflict):
        await store_exports(client, item, {"a": 1})
    stored = await store_exports(client, item, {"a": 1})
    assert await store_exports(client, item, {"a": 1}) == stored
    assert await tenant.get("Secret", stored.name)


async def test_a_move_stops_at_an_original_that_it_could_not_remove(tenant, client):
    original = await tenant.put(data_object("size", 1))
    client.errors["DELETE"] = Conflict("changed", 409, "Conflict")
    with pytest.raises(Conflict):
        await remove(client, [original])
    await remove(client, [original])
    successor = await tenant.put(data_object("size", 2))
    await remove(client, [original])
    assert await tenant.uid("DataObject", "size") == successor["metadata"]["uid"]
