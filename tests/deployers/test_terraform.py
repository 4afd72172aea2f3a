"""Tests of the Terraform deployer, with the real `tofu` program."""

import asyncio
import base64
import gzip
import json
import os
from contextlib import asynccontextmanager

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.base.tasks import stop
from landscaper.runtime.leases import Election
from tests.builders import blueprint, installation, ours, secret, typed_item
from tests.tenant import PATIENCE, phase, run

PASSWORD = """
variable "length" {}
resource "random_password" "it" { length = var.length }
output "password" {
  value     = random_password.it.result
  sensitive = true
}
"""


def app(module, wired=None, timeout=None, **config):
    made = typed_item("terraform", source={"path": "module"}, timeout=timeout, **config)
    files = blueprint(made, exports={"out": "{{ deployitems.main }}"}, files={"module": {"main.tf": module}})
    return installation("app", files, exports={"out": "out"}, **wired or {})


def script(create, destroy="true"):
    return f"""
resource "terraform_data" "first" {{}}
resource "terraform_data" "it" {{
  depends_on = [terraform_data.first]
  provisioner "local-exec" {{ command = {json.dumps(create)} }}
  provisioner "local-exec" {{
    when    = destroy
    command = {json.dumps(destroy)}
  }}
}}
"""


async def state_secret(tenant):
    return next((each for each in await tenant.all("Secret") if "tfstate" in each.get("data", {})), None)


async def resources(tenant):
    state = json.loads(gzip.decompress(base64.b64decode((await state_secret(tenant))["data"]["tfstate"])))
    return {each["name"]: each["instances"][0] for each in state["resources"]}


async def lock_name(tenant):
    return f"lock-{(await state_secret(tenant))['metadata']['name']}"


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@asynccontextmanager
async def reader_blocked(pipe):
    """Entered once a provisioner reads from the pipe, which it then does until the block is left."""
    holder = await asyncio.create_subprocess_exec(
        "sh",
        "-c",
        'exec 3> "$0"; echo; exec cat',
        pipe,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(PATIENCE):
            await holder.stdout.readline()
        yield
    finally:
        pipe.unlink()
        pipe.touch()
        holder.kill()
        await holder.communicate()


async def test_a_module_takes_variables_exports_outputs_and_is_destroyed(tenant, tmp_path):
    module = 'variable "v" {}\noutput "v" { value = var.v }\n'
    module += f'resource "local_file" "it" {{\n filename = "{tmp_path}/made"\n content = var.v.text\n}}'
    value = {"text": "-var=x ${y} $(z)\n", "big": 9007199254740993, "list": ["no", None]}
    await tenant.deploy(app(module, variables={"v": value}))
    assert await tenant.data("out", "DataObject") == {"v": value}
    assert (tmp_path / "made").read_text() == value["text"]
    await tenant.uninstall("app")
    assert not (tmp_path / "made").exists()
    assert await tenant.all("Secret") == await tenant.all("Lease") == []


async def test_the_environment_is_clean_and_takes_values_from_secrets_and_the_target(tenant, tmp_path):
    await tenant.put(
        secret("s", k="from-secret\n"),
        ours("Target", "cloud", spec={"type": names.KUBERNETES_CLUSTER, "config": {"key": "from-target"}}),
    )
    env = [
        {"name": "A", "value": "plain"},
        {"name": "B", "secretRef": {"name": "s", "key": "k"}},
        {"name": "C", "fromTarget": {"jsonPath": ".key"}},
    ]
    await tenant.put(
        app(script(f"env > {tmp_path}/env; echo denied for $B and $C; exit 1"), {"target": "cloud"}, env=env)
    )
    said = await tenant.fails("app", "tofu apply: Error: local-exec provisioner error")
    assert "*** and ***" in " ".join(said.split())
    seen = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert (seen["A"], seen["B"], seen["C"]) == ("plain", "from-secret", "from-target")
    assert "PYTEST_VERSION" in os.environ
    assert "PYTEST_VERSION" not in seen
    assert seen["HOME"] != os.environ["HOME"]


async def test_a_destructive_plan_waits_past_its_timeout_and_an_approval_fits_one_plan(tenant):
    await tenant.deploy(app(PASSWORD, variables={"length": 10}))
    first = await tenant.exported("out")
    await tenant.put(app(PASSWORD, variables={"length": 11}))
    said = await tenant.says("app", "1 to replace\n  replace random_password.it")
    assert first["password"] not in said
    earlier = (await tenant.get("Installation", "app"))["status"]["pendingApproval"]["id"]

    # The plan and the apply share this time, also on a busy machine.
    await tenant.put(app(PASSWORD, timeout="30s", variables={"length": 12}))
    await tenant.annotate("app", names.APPROVE, earlier)
    await tenant.until(
        "Installation",
        "app",
        lambda obj: obj["status"].get("pendingApproval", {}).get("id") not in (None, earlier),
    )
    await tenant.put(installation("clock", blueprint(typed_item("mock", timeout="31s", phase="Progressing"))))
    await tenant.fails("clock", "timed out after 31s")
    assert await tenant.exported("out") == first
    assert (await tenant.cli("approve", "app")).status == 0
    await tenant.succeeded("app")
    assert len((await tenant.exported("out"))["password"]) == 12


async def test_approval_applies_the_saved_plan_and_not_a_newer_one(tenant, tmp_path):
    (tmp_path / "input").write_text("planned")
    module = 'resource "terraform_data" "it" { input = data.local_file.it.content }\n'
    module += 'output "v" { value = terraform_data.it.output }'
    module += f'\ndata "local_file" "it" {{ filename = "{tmp_path}/input" }}'
    await tenant.put(app(module, {"prune": "always"}, approval="always"))
    await tenant.says("app", "1 to create")
    (tmp_path / "input").write_text("changed meanwhile")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert await tenant.data("out", "DataObject") == {"v": "planned"}


async def test_a_failing_plan_shows_its_lines_and_destruction_uses_what_was_applied(tenant, tmp_path):
    await tenant.deploy(app(script("true", f"touch {tmp_path}/destroyed")))
    await tenant.put(app('output "x" { value = var.nope }'))
    assert "on main.tf line 1" in await tenant.fails(
        "app", "app/main: tofu plan: Error: Reference to undeclared input variable"
    )
    await tenant.uninstall("app")
    assert (tmp_path / "destroyed").exists()


async def test_state_stays_when_destruction_fails_or_is_skipped(tenant):
    await tenant.deploy(app(script("true", "exit 1")))
    await tenant.delete("app")
    await tenant.approve_deletion("app")
    await tenant.says("app", "local-exec provisioner error", "DeleteFailed")
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await tenant.gone("app")
    assert "it" in await resources(tenant)
    assert "finalizers" not in (await state_secret(tenant))["metadata"]


async def test_a_dropped_item_needs_approval_and_state_survives_a_namespace_deletion(tenant, tmp_path):
    await tenant.deploy(app(script("true", f"touch {tmp_path}/destroyed")))
    await tenant.put(installation("app", blueprint()))
    await tenant.says("app", "2 to destroy")
    assert not (tmp_path / "destroyed").exists()
    await tenant.deploy(app(script("true", f"touch {tmp_path}/destroyed")))
    assert not (tmp_path / "destroyed").exists()
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.approve_deletion("app")
    await tenant.gone(tenant.namespace, "Namespace")
    assert (tmp_path / "destroyed").exists()


async def test_the_lock_and_the_resources_of_a_killed_deployer_are_recovered(tenant, tmp_path, pipe):
    deployer = tenant.plane.processes["deployer-terraform"]
    await tenant.put(app(script(f"echo created >> {tmp_path}/log; cat {pipe}")))
    async with reader_blocked(pipe):
        lock = await lock_name(tenant)
        killed = (await tenant.get("Lease", lock))["spec"]["holderIdentity"]
        await tenant.restart(deployer.name)
        await tenant.until("Lease", lock, lambda lease: lease["spec"].get("holderIdentity") != killed)
    await tenant.succeeded("app")
    assert (tmp_path / "log").read_text() == "created\n"
    assert "holderIdentity" not in (await tenant.get("Lease", await lock_name(tenant)))["spec"]


@pytest.mark.parametrize("holder", ["live", "foreign"])
async def test_a_live_lock_or_that_of_another_tool_is_left_alone(tenant, holder):
    await tenant.deploy(app('output "v" { value = 1 }'))
    name, leading = await lock_name(tenant), asyncio.Event()

    async def hold():
        leading.set()
        await asyncio.Event().wait()

    if holder == "live":
        task = asyncio.create_task(Election(tenant.client, Key(tenant.namespace, name), 3).lead(hold))
        await leading.wait()
    else:
        info = {"annotations": {"app.terraform.io/lock-info": '{"Who": "person@laptop"}'}}
        await tenant.patch(
            "Lease", name, {"metadata": info, "spec": {"holderIdentity": "1234", "leaseDurationSeconds": 1}}
        )
    before = (await tenant.get("Lease", name))["spec"]["holderIdentity"]
    await tenant.put(app('output "v" { value = 2 }', timeout="15s"))
    await tenant.fails(
        "app",
        "timed out after 15s: the state is locked by " + ("person@laptop" if holder == "foreign" else ""),
    )
    assert (await tenant.get("Lease", name))["spec"]["holderIdentity"] == before
    await (stop([task]) if holder == "live" else tenant.delete(name, "Lease"))
    await tenant.deploy(app('output "v" { value = 2 }'))


async def test_tofu_run_by_hand_respects_the_lock_and_reads_the_state(tenant, pipe, tmp_path):
    async def by_hand(*arguments):
        return await run(tenant.plane.tools / "tofu", *arguments, cwd=tmp_path, env={"HOME": str(tmp_path)})

    await tenant.put(app(script(f"cat {pipe}")))
    async with reader_blocked(pipe):
        suffix = (await state_secret(tenant))["metadata"]["labels"]["tfstateSecretSuffix"]
        backend = {
            "secret_suffix": suffix,
            "namespace": tenant.namespace,
            "config_path": str(tenant.plane.kubeconfig),
        }
        (tmp_path / "main.tf.json").write_text(
            json.dumps({"terraform": {"backend": {"kubernetes": backend}}})
        )
        assert (await by_hand("init")).status == 0
        assert "Error acquiring the state lock" in (await by_hand("plan", "-no-color")).err
    await tenant.succeeded("app")
    assert "2 to destroy" in (await by_hand("plan", "-no-color")).out


async def test_a_newer_version_lets_a_running_apply_finish(tenant, pipe):
    await tenant.put(app(script(f"cat {pipe}")))
    async with reader_blocked(pipe):
        await tenant.put(app(script(f"cat {pipe}") + 'output "v" { value = 2 }'))
        await tenant.until(
            "DeployItem", "app/main", lambda obj: names.INTERRUPT_JOB in obj["metadata"]["annotations"]
        )
        await tenant.deploy(
            installation("witness", blueprint(typed_item("terraform", files={"main.tf": ""})))
        )
        await tenant.says("app", "the previous job must end first: applying the plan")
        assert phase(await tenant.get("DeployItem", "app/main")) == "Progressing"
    await tenant.succeeded("app")
    assert await tenant.data("out", "DataObject") == {"v": 2}


@pytest.mark.parametrize("cause", ["shutdown", "timeout"])
async def test_an_interrupted_apply_saves_its_state_and_frees_the_lock(tenant, pipe, cause):
    deployer = tenant.plane.processes["deployer-terraform"]
    await tenant.put(app(script(f"exec cat {pipe}"), timeout="15s" if cause == "timeout" else None))
    try:
        async with reader_blocked(pipe):
            await (deployer.stop() if cause == "shutdown" else tenant.fails("app", "timed out"))
        assert "first" in await resources(tenant)
        assert "holderIdentity" not in (await tenant.get("Lease", await lock_name(tenant)))["spec"]
    finally:
        if not deployer.pid:
            await deployer.start()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"files": {"../main.tf": ""}}, "leads out of its folder"),
        (
            {"files": {"main.tf": 'variable "size" { default = 1 }'}, "variables": {"sise": 3}},
            'no variable "sise", only: size',
        ),
        ({"files": {"main.txt": ""}}, "there is no .tf file"),
        ({"files": {"main.tf": ""}, "env": [{"name": "TF_CLI_ARGS", "value": "-state=x"}]}, "is reserved"),
    ],
)
async def test_bad_configuration_names_its_cause(tenant, config, cause):
    await tenant.put(installation("app", blueprint(typed_item("terraform", **config))))
    await tenant.fails("app", cause)


def file_module(path):
    return f"""
resource "local_file" "it" {{
  filename = {json.dumps(str(path))}
  content  = "wanted"
}}
"""


async def test_drift_is_found_on_the_interval_and_its_repair_keeps_the_approval_rule(tenant, tmp_path):
    file = tmp_path / "managed"
    await tenant.put(app(file_module(file), driftInterval="1s", approval="always"))
    await tenant.approve("app")
    await tenant.succeeded("app")
    file.unlink()
    await tenant.says("app", "create local_file.it\nTo go on, run: `landscaper approve")
    assert not file.exists()
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert file.read_text() == "wanted"
    await tenant.uninstall("app")


async def test_drift_can_be_reported_only(tenant, tmp_path):
    file = tmp_path / "managed"
    await tenant.deploy(app(file_module(file), driftInterval="1s", drift="report"))
    file.unlink()
    await tenant.says("app", "create local_file.it", "Succeeded")
    assert not file.exists()
    await tenant.uninstall("app")


async def test_a_move_within_the_state_is_a_change_that_can_be_approved(tenant):
    await tenant.deploy(app('resource "terraform_data" "old" {}'))
    moved = (
        'resource "terraform_data" "new" {}\nmoved {\n from = terraform_data.old\n to = terraform_data.new\n}'
    )
    await tenant.put(app(moved, approval="always"))
    await tenant.says("app", "1 to move\n  move terraform_data.new")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert (await resources(tenant)).keys() == {"new"}


async def test_an_import_into_the_state_is_a_change_that_can_be_approved(tenant):
    module = 'resource "terraform_data" "it" {}\nimport {\n to = terraform_data.it\n id = "known"\n}'
    await tenant.put(app(module, approval="always"))
    await tenant.says("app", "1 to import\n  import terraform_data.it")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert (await resources(tenant))["it"]["attributes"]["id"] == "known"
