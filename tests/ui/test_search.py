"""Tests of the overview's search."""

import re

from tests.builders import blueprint, installation, typed_item
from tests.ui.landscapes import chain


async def test_items_export_keys_names_of_kubectl_and_states_are_found(tenant, serve):
    await tenant.put(*chain(), installation("jobs", blueprint(typed_item("mock", "nightly-report"))))
    await tenant.fails("shop", "")
    await tenant.succeeded("jobs", "mail")
    server = await serve()
    await server.until("/", "jobs")

    async def found(words):
        return re.findall(r'<a class="name"[^>]*>([^<]*)', (await server.request(f"/view/?q={words}"))[2])

    listed = await tenant.kubectl("get", "installations", "-o", "name")
    (database,) = (name for name in listed.out.split() if "database" in name)
    item = (await tenant.get("DeployItem", "jobs/nightly-report"))["metadata"]["name"]
    assert await found("nightly") == await found(item) == ["jobs/nightly-report"]
    assert await found("subnet") == ["network"]
    assert await found(database) == await found(database.partition("/")[2]) == ["shop/database"]
    assert (await found("FAILED"))[:2] == ["shop", "shop/database"]
    assert await found("succeeded+mail") == ["mail"]
