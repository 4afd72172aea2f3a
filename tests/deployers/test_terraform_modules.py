"""Tests that resources are neither created twice nor left behind, whatever a module's repository holds."""

import json

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.jobs.storage import State
from landscaper.sdk import StateFile
from tests.builders import as_file, blueprint, installation, secret, source, typed_item
from tests.deployers.test_terraform import app, script
from tests.deployers.test_terraform_state import HTTP, HttpBackend, counted, noise, state_of
from tests.remotes import serving
from tests.sources.polling import poll
from tests.tenant import run

CHOICES = (
    "set `backend: module`. To start with an empty state in Secrets and create every resource, set `backend:"
)


def inline(files, **config):
    return installation("app", blueprint(typed_item("terraform", files=files, **config)))


async def apply_by_hand(tenant, folder, module):
    folder.mkdir()
    (folder / "main.tf").write_text(module)
    for command in (["init"], ["apply", "-auto-approve"]):
        ran = await run(tenant.plane.tools / "tofu", *command, cwd=folder, env={"HOME": str(folder)})
        assert ran.status == 0, ran.err


async def test_a_module_whose_backend_holds_its_state_creates_nothing_twice(tenant, tmp_path):
    log, server = tmp_path / "log", HttpBackend()
    async with serving(server.handle) as port:
        module = counted(log) + HTTP.replace("{}", f'{{ address = "http://127.0.0.1:{port}/a" }}')
        await apply_by_hand(tenant, tmp_path / "by-hand", module)
        await tenant.put(app(module))
        await tenant.fails("app", CHOICES)
        planned = await tenant.cli("plan", "-f", "-", stdin=as_file(app(module + "\n")))
        assert "the module declares a backend" in planned.out + planned.err
        await tenant.deploy(app(module, backend="module"))
    assert log.read_text().split() == ["created"]


@pytest.mark.parametrize(
    "files",
    [
        {"cloud.tf": "terraform {\n cloud {}\n}"},
        {"it.tf.json": json.dumps({"terraform": {"backend": {"http": {}}}})},
        {"override.tf": 'terraform {\n backend "local" { path = "../it.tfstate" }\n}'},
    ],
)
async def test_each_way_to_declare_a_backend_needs_a_choice(tenant, files):
    await tenant.put(inline({"main.tf": 'resource "terraform_data" "it" {}'} | files))
    await tenant.fails("app", CHOICES)


async def test_a_managed_state_stays_in_use_when_the_module_has_a_backend(tenant, tmp_path):
    log = tmp_path / "log"
    await tenant.deploy(app(counted(log) + f"/*\n{HTTP}*/"))
    await tenant.deploy(app(counted(log) + HTTP))
    assert (await state_of(tenant).read()).resources == 1
    assert log.read_text().split() == ["created"]


async def test_a_state_file_beside_the_module_is_used_once_it_is_pushed(tenant, tmp_path):
    log = tmp_path / "log"
    await apply_by_hand(tenant, tmp_path / "by-hand", counted(log))
    state = (tmp_path / "by-hand/terraform.tfstate").read_text()
    await tenant.put(inline({"main.tf": counted(log), "terraform.tfstate": state}))
    await tenant.fails("app", "store it with `landscaper state push app-")
    await state_of(tenant).push(StateFile.parse(state.encode()))
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")
    assert log.read_text().split() == ["created"]


async def deploy_from_git(tenant, repository, tree, include=None, **config):
    await repository.commit(tree)
    main = typed_item(
        "terraform", source={"name": "platform", "path": "stacks/net", "include": include}, **config
    )
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(installation("app", blueprint(main)))


async def remove_from_git_and_delete(tenant, repository, *folders):
    await repository.git("rm", "-r", *folders)
    await repository.commit({})
    await poll(tenant)
    await tenant.fails("app", 'there is no folder "stacks/net"')
    await tenant.delete("app")
    await tenant.says("app", "to destroy")
    await tenant.uninstall("app")
    for left in await tenant.all("Secret"):
        await tenant.gone(left["metadata"]["name"], "Secret")


@pytest.mark.parametrize("own_size", [10, 1_200_000])
async def test_a_module_that_has_left_a_large_repository_is_destroyed(tenant, repository, tmp_path, own_size):
    tree = {
        "stacks": {
            "net": {"main.tf": 'module "it" { source = "../../modules/it" }', "data": noise(own_size)}
        },
        "modules": {"it": {"main.tf": script("true", "sh ${path.module}/../../scripts/end.sh")}},
        "scripts": {"end.sh": f"wc -c < data > {tmp_path}/destroyed"},
        "unrelated": noise(2_500_000),
    }
    await deploy_from_git(tenant, repository, tree)
    stored = sum(len(value) for each in await tenant.all("Secret") for value in each["data"].values())
    assert stored < 2 * own_size + 100_000
    await remove_from_git_and_delete(tenant, repository, "stacks", "modules", "scripts")
    assert int((tmp_path / "destroyed").read_text()) == len(noise(own_size))


async def test_a_module_with_a_script_follows_and_stores_what_it_includes(tenant, repository, tmp_path):
    # No path with ".." leads to the file.
    count = f"wc -c < $(pwd | sed s:stacks/net:data:) > {tmp_path}/destroyed"
    tree = {"stacks": {"net": {"main.tf": script("true", count)}}, "data": noise(600_000)}
    await deploy_from_git(tenant, repository, tree, include=["data"])
    first = await tenant.job_id("app/main")
    for change, runs in (({"README.md": "new"}, False), ({"data": noise(700_000)}, True)):
        ran = await tenant.cli("wait", "--commit", await repository.commit(change), "--timeout", "2m")
        assert ran.status == 0, ran.err
        assert (await tenant.job_id("app/main") != first) == runs
    await remove_from_git_and_delete(tenant, repository, "stacks", "data")
    assert int((tmp_path / "destroyed").read_text()) == len(noise(700_000))


async def test_a_module_that_an_earlier_release_did_not_store_is_stored_without_a_job(
    tenant, repository, tmp_path
):
    log = tmp_path / "log"
    tree = {"stacks": {"net": {"main.tf": counted(log)}}, "unrelated": noise(600_000)}
    await deploy_from_git(tenant, repository, tree, drift="ignore")
    job = await tenant.job_id("app/main")
    await tenant.kill("deployer-terraform")
    state = State(tenant.client, Key(tenant.namespace, names.part_name("app", "main")))
    await state.save({name: (await state.load())[name] for name in ("version", "config", "masked")})
    old = await tenant.data("app/main/deployer-state", "Secret")
    await tenant.plane.processes["deployer-terraform"].start()
    await tenant.until("Secret", "app/main/deployer-state", lambda obj: obj["data"] != old)
    assert await tenant.job_id("app/main") == job
    await remove_from_git_and_delete(tenant, repository, "stacks")
    assert log.read_text().split() == ["created", "destroyed"]


async def test_a_destroy_has_the_credentials_of_a_secret_that_went_first(tenant, tmp_path):
    env = [{"name": name, "secretRef": {"name": name.lower(), "key": "k"}} for name in ("GONE", "ROTATED")]
    module = script("true", f"echo $GONE $ROTATED > {tmp_path}/destroyed")
    await tenant.put(secret("gone", k="first"), secret("rotated", k="old"))
    await tenant.deploy(app(module, env=env))
    await tenant.delete("gone", "Secret")
    await tenant.put(secret("rotated", k="new"))
    await tenant.uninstall("app")
    assert (tmp_path / "destroyed").read_text() == "first new\n"
