"""Takes large charts along each route into a cluster."""

import shutil

from landscaper.api import names
from landscaper.api.builtin import PART_KEY, content_of
from landscaper.formats.folders import Folder
from landscaper.sandbox.components import webhook
from landscaper.sources.build.checkouts import write_folder
from tests.builders import as_file, from_source, ours, source, wiring
from tests.large_charts import chart_blueprint, huge_chart, large_chart, noise


def root(colour):
    spec = {"blueprint": {"path": "../blueprint"}} | wiring(values={"colour": colour})
    return {"cluster": {"app.yaml": as_file(ours("Installation", "app", spec=spec)).decode()}}


async def sizes(tenant):
    """Returns the sizes in KiB of the Secrets with packed files, and that of all the others together."""
    contents = [content_of(secret) for secret in await tenant.all("Secret")]
    others = sum(len(value) for content in contents if PART_KEY not in content for value in content.values())
    return [len(content[PART_KEY]) // 1024 for content in contents if PART_KEY in content], others // 1024


async def succeeds(tenant, *arguments, status=0):
    ran = await tenant.cli(*arguments)
    assert ran.status == status, ran.err + ran.out
    return ran.out


async def test_a_huge_chart_is_planned_applied_and_upgraded_and_stored_once(tenant, tmp_path):
    # So many CRDs would slow down the control plane for all other tests.
    skipped = {step: {"crds": "Skip"} for step in ("install", "upgrade")}
    files = chart_blueprint(huge_chart(), helmDeploymentConfig=skipped)
    write_folder(Folder.from_inline(root("red") | {"blueprint": files}), tmp_path)
    given = "-f", tmp_path / "cluster"
    assert "colour: red" in await succeeds(tenant, "render", *given)
    async with webhook(tenant.plane):
        assert "ConfigMap" in await succeeds(tenant, "plan", *given, status=2)
        await succeeds(tenant, "apply", *given, "--wait")
    await tenant.patch("Installation", "app", {"spec": {"values": {"colour": "blue"}}})
    await tenant.holds("app", colour="blue")
    (packed,), others = await sizes(tenant)
    assert packed < 500
    assert others < 50
    await tenant.uninstall("app")
    assert (await sizes(tenant))[0] == []


async def test_a_blueprint_that_was_applied_by_hand_grows_and_shrinks_in_git(tenant, repository):
    chart = large_chart(f"{tenant.namespace}.example.com")
    small = chart | {"templates": {"shown.yaml": chart["templates"]["shown.yaml"]}}
    await repository.commit(root("red") | {"blueprint": chart_blueprint(small)})
    await succeeds(tenant, "apply", "-f", repository.folder / "cluster", "--wait")
    await repository.commit(root("blue") | {"blueprint": chart_blueprint(chart)})
    place = "--url", repository.folder, "--path", "cluster"
    await succeeds(tenant, "bootstrap", *place, "--target", "cluster", "--interval", "none")
    await tenant.holds("app", colour="blue")
    await tenant.succeeded("app")
    await succeeds(tenant, "apply", "-f", repository.folder / "cluster", "--wait")
    assert await tenant.runs("app") == [2]
    shutil.rmtree(repository.folder / "blueprint")
    await repository.commit(root("green") | {"blueprint": chart_blueprint(small)})
    await tenant.annotate("bootstrap", names.OPERATION, "reconcile", "Source")
    await tenant.holds("app", colour="green")


async def test_a_source_may_hold_more_than_a_secret_and_is_not_needed_for_a_rollback(tenant, repository):
    chart = large_chart(f"{tenant.namespace}.example.com")
    chart = chart | {"templates": {"shown.yaml": chart["templates"]["shown.yaml"]}, "a.bin": noise(2_500_000)}
    await repository.commit({"app": chart_blueprint(chart)})
    await tenant.put(source("main", git={"url": str(repository.folder)}))
    for colour in "red", "blue":
        await tenant.deploy(from_source("app", "main", "app", values={"colour": colour}))
    assert len((await sizes(tenant))[0]) == 3
    shutil.rmtree(repository.folder)
    await tenant.restart("controller")
    await succeeds(tenant, "rollback", "app", "--wait")
    await tenant.holds("app", colour="red")
