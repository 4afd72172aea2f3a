"""Tests that a button of the web view does only what the plan beside it has shown."""

import pytest
from playwright.async_api import expect

from landscaper.formats import yaml
from tests.builders import blueprint, claim, config_map, data_object, installation, item, jinja, relay
from tests.ui.test_actions import press


def keeper(**wired):
    """It has a claim for as long as its import is not "drop", and prunes without asking."""
    full, bare = (
        yaml.dump(
            {"deployItems": [item("main", config_map("it"), *more) | {"target": {"import": "cluster"}}]}
        )
        for more in ([claim("volume")], [])
    )
    text = f'{{% if "drop" in imports.x %}}\n{bare}{{% else %}}\n{full}{{% endif %}}\n'
    return installation(
        "keeper", blueprint(imports=["x"], deployExecutions=jinja(text)), prune="always", **wired
    )


async def posted(server, address):
    status, _, text = await server.request(address, "POST")
    return status, text


async def test_an_unpin_is_refused_if_an_import_has_changed_since_its_plan(tenant, serve, visit):
    await tenant.deploy(data_object("wish", "keep"), keeper(imports={"x": "wish"}))
    await tenant.patch("Installation", "keeper", {"spec": {"revision": 1}})
    await tenant.succeeded("keeper")
    page = await visit("/installations/NS/keeper/unpin", server := await serve())
    await expect(page.get_by_text("The plan deletes nothing.")).to_be_visible()
    shown = await page.locator("#action-unpin").get_attribute("data-post")
    await tenant.put(data_object("wish", "drop"))
    assert await posted(server, shown) == (
        409,
        "The plan has changed, so nothing was done. Review the new plan.",
    )
    assert (await posted(server, shown.partition("?")[0]))[0] == 409
    assert (await tenant.get("Installation", "keeper"))["spec"]["revision"] == 1
    await expect(page.locator(".deletions li")).to_contain_text(["volume"])
    await press(page, "Unpin")
    await tenant.gone("volume", "PersistentVolumeClaim")


@pytest.mark.parametrize("suspend", [False, True])
async def test_a_rollback_names_what_goes_in_an_importer_and_is_bound_to_that(tenant, serve, visit, suspend):
    def exporter(value):
        return installation("a", relay("a", "x"), values={"x": value}, exports={"out": "wish"})

    await tenant.deploy(exporter("drop"))
    await tenant.deploy(exporter("keep"))
    page = await visit("/installations/NS/a/rollback", server := await serve())
    await expect(page.get_by_text("The plan deletes nothing.")).to_be_visible()
    shown = await page.locator("#action-rollback").get_attribute("data-post")
    await tenant.deploy(keeper(imports={"x": "wish"}))
    await tenant.patch("Installation", "keeper", {"spec": {"suspend": suspend}})
    assert (await posted(server, shown))[0] == 409
    lost = f"PersistentVolumeClaim {tenant.namespace}/volume (keeper/main)"
    await expect(page.locator(".deletions li")).to_have_text(
        [f"{lost}, once nothing is held back" if suspend else lost]
    )
