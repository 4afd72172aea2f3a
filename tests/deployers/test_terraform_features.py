"""Tests of what a module may use besides plain resources: data sources, ephemeral values and encryption."""

import json

from landscaper.sdk import StateFile
from tests.builders import secret
from tests.deployers.test_terraform import app, pipe, reader_blocked  # noqa: F401
from tests.deployers.test_terraform_state import HTTP, HttpBackend, counted, state_of, state_secrets
from tests.remotes import serving


def reading(file):
    return f"""
data "terraform_remote_state" "it" {{
  backend = "local"
  config  = {{ path = "{file}" }}
}}
output "read" {{ value = {{ text = data.terraform_remote_state.it.outputs.text, at = timestamp() }} }}
output "restless" {{ value = toset([uuid(), "a"]) }}
output "nothing" {{ value = null }}
"""


def publish(file, text):
    """Writes the state of another module, which has this output."""
    outputs = {"text": {"type": "string", "value": text}}
    file.with_suffix(".new").write_text(json.dumps({"version": 4, "lineage": "other", "outputs": outputs}))
    file.with_suffix(".new").replace(file)


async def test_the_drift_check_reports_or_publishes_an_output_that_changed_with_a_data_source(
    tenant, tmp_path
):
    file = tmp_path / "in"
    publish(file, "first")
    await tenant.deploy(app(reading(file), driftInterval="1s", drift="report"))
    publish(file, "second")
    said = await tenant.says("app/main", "these outputs have changed", "Succeeded", "DeployItem")
    assert said == "these outputs have changed: read"
    assert (await tenant.data("out", "DataObject"))["read"]["text"] == "first"

    await tenant.deploy(app(reading(file), driftInterval="1s"))
    publish(file, "third")
    await tenant.until("DataObject", "out", lambda obj: obj["data"]["read"]["text"] == "third")
    await tenant.uninstall("app")


async def test_ephemeral_values_reach_the_apply_and_the_destroy_but_not_the_state(tenant, tmp_path):
    log = tmp_path / "log"
    module = 'variable "token" { ephemeral = true }\nephemeral "random_password" "it" { length = 4 }\n'
    module += counted(log, f"echo ${{var.token}} ${{length(ephemeral.random_password.it.result)}} >> {log}")
    await tenant.put(app(module, variables={"token": "hush"}, approval="always"))
    await tenant.says("app", ": 1 to create\n  create terraform_data.it\n")
    await tenant.approve("app")
    await tenant.succeeded("app")
    assert b"hush" not in (await state_of(tenant).read()).content
    await tenant.uninstall("app")
    assert log.read_text().split() == ["created", "hush", "4", "destroyed"]


def method(name, key):
    """Returns an encryption method whose key is an expression. PBKDF2 would add seconds to each run."""
    header = {"magic": "OpenTofu-External-Key-Provider", "version": 1}
    keys = f"{{ encryption_key = base64encode({key}), decryption_key = base64encode({key}) }}"
    answers = f"jsonencode({json.dumps(header)}), jsonencode({{ keys = {keys}, meta = {{}} }})"
    return f"""
key_provider "external" "{name}" {{ command = ["sh", "-c", "echo $0; cat > /dev/null; echo $1", {answers}] }}
method "aes_gcm" "{name}" {{ keys = key_provider.external.{name} }}
"""


def encryption(name, key, fallback=""):
    """Returns the content of an `encryption` block. `fallback` is the key of the method "first"."""
    rest = "fallback { method = method.aes_gcm.first }" if fallback else "enforced = true"
    methods = method(name, key) + (fallback and method("first", json.dumps(fallback)))
    use = f"method = method.aes_gcm.{name}"
    return methods + f"state {{\n {use}\n {rest}\n}}\nplan {{ {use} }}\n"


def encrypting(name="first", fallback=""):
    block = encryption(name, "var.key", fallback)
    return f'variable "key" {{}}\nterraform {{\n encryption {{{block}}}\n}}\n'


async def test_an_encrypted_state_is_applied_planned_checked_given_a_new_key_and_destroyed(tenant, tmp_path):
    log, old, new = tmp_path / "log", {"key": "1" * 16}, {"key": "2" * 16}
    (tmp_path / "in").write_text("first")
    module = counted(log) + f'output "v" {{ value = file("{tmp_path}/in") }}\n'
    await tenant.deploy(app(module + encrypting(), variables=old, driftInterval="1s"))
    assert b"terraform_data" not in (await state_of(tenant).read()).content
    (tmp_path / "in").write_text("second")
    await tenant.until("DataObject", "out", lambda obj: obj["data"] == {"v": "second"})

    await tenant.put(app(module + encrypting(), variables=new))
    await tenant.fails("app", "decryption failed")
    rotated = app(module + encrypting("second", old["key"]), variables=new)
    planned = await tenant.cli("plan", "-f", "-", stdin=json.dumps(rotated).encode())
    assert "item main: its job changes nothing" in planned.out
    await tenant.deploy(rotated)
    await tenant.uninstall("app")
    assert log.read_text().split() == ["created", "destroyed"]
    assert await state_secrets(tenant) == []


async def test_an_interrupted_apply_stores_its_encrypted_state(tenant, tmp_path, pipe):  # noqa: F811
    log, deployer = tmp_path / "log", tenant.plane.processes["deployer-terraform"]
    last = f"""
resource "terraform_data" "last" {{
  depends_on = [terraform_data.it]
  provisioner "local-exec" {{ command = "exec cat {pipe}" }}
}}
"""
    await tenant.put(secret("keys", all=encryption("first", json.dumps("1" * 16))))
    env = [{"name": "TF_ENCRYPTION", "secretRef": {"name": "keys", "key": "all"}}]
    await tenant.put(app(counted(log) + last, env=env, approval="never"))
    async with reader_blocked(pipe):
        await deployer.stop()
    await deployer.start()
    await tenant.succeeded("app")
    assert b"terraform_data" not in (await state_of(tenant).read()).content
    assert log.read_text().split() == ["created"]


async def test_an_encrypted_state_follows_an_item_from_backend_to_backend(tenant, tmp_path):
    log, server, key = tmp_path / "log", HttpBackend(), {"key": "1" * 16}
    module = counted(log) + HTTP + encrypting()
    more = module + counted(log).replace('"it"', '"more"')
    async with serving(server.handle) as port:

        def at(path, module):
            settings = {"address": f"http://127.0.0.1:{port}/{path}"}
            return app(module, variables=key, backend="module", backendConfig=settings)

        await tenant.deploy(app(module, variables=key, backend="managed"))
        await tenant.deploy(at("a", module))
        server.refuses = 1
        await tenant.deploy(at("a", more))
        assert not server.refuses
        await tenant.deploy(at("b", more))
        await tenant.deploy(app(more, variables=key))
    stored = [*server.states.values(), (await state_of(tenant).read()).content]
    assert [StateFile.parse(each).resources for each in stored] == [None] * 3
    await tenant.uninstall("app")
    assert log.read_text().split() == ["created"] * 2 + ["destroyed"] * 2
