"""A secret that real tools have escaped is still masked in all that they print."""

from tests.builders import blueprint, installation, item, kube, secret, typed_item

PASSWORD = "Tr0ub4dor&3horse"
IMPORT = {"password": {"secretRef": {"name": "login", "key": "password"}}}
MODULE = """
variable "password" {}
resource "terraform_data" "it" {
  input = jsonencode({ inner = jsonencode({ password = var.password }) })
  provisioner "local-exec" { command = "echo '${self.input}' refused; false" }
}
"""


async def all_that_is_shown(tenant):
    objects = [await tenant.all(kind) for kind in ("Installation", "DeployItem", "Event")]
    return f"{objects} {(await tenant.cli('logs', 'app')).out}"


async def test_a_secret_that_terraform_has_encoded_twice_is_masked(tenant):
    made = typed_item(
        "terraform", source={"path": "module"}, variables={"password": "{{ imports.password }}"}
    )
    files = blueprint(made, imports=["password"], files={"module": {"main.tf": MODULE}})
    await tenant.put(secret("login", password=PASSWORD), installation("app", files, imports=IMPORT))
    assert "***" in await tenant.fails("app", "refused")
    assert "Tr0ub4dor" not in await all_that_is_shown(tenant)


async def test_a_secret_that_passed_tojson_is_masked_in_a_refusal(tenant):
    labelled = kube("v1", "ConfigMap", "it", metadata={"labels": {"a": "{{ imports.password | tojson }}"}})
    files = blueprint(item("main", labelled), imports=["password"])
    await tenant.put(secret("login", password=PASSWORD), installation("app", files, imports=IMPORT))
    assert "***" in await tenant.fails("app", "Invalid value")
    assert "Tr0ub4dor" not in await all_that_is_shown(tenant)
