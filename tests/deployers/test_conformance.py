"""Runs the conformance suite against the built-in deployers, the example and one without the SDK."""

import base64
from pathlib import Path

import pytest

from landscaper.api import names
from landscaper.base.tasks import until_first
from landscaper.testing import Samples, check_conformance, running
from tests.builders import MANIFEST, chart, config_map, unplaced
from tests.deployers import bare_deployer
from tests.launcher import PYTHON
from tests.pages import ROOT
from tests.remotes import archive
from tests.tenant import PATIENCE, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "password-deployer"


def samples_for(deployer, namespace):
    absent = {"apiVersion": "v1", "kind": "ConfigMap", "name": "absent"}
    never = {"readinessChecks": {"custom": [{"name": "never", "resourceSelector": [absent]}]}}
    read = {
        "exports": {"exports": [{"key": "v", "jsonPath": ".data.v", "fromResource": absent | {"name": "it"}}]}
    }
    it, kind = unplaced(config_map("it", v="x")), f"{names.GROUP}/{deployer}"
    if deployer == "manifest":
        good = {"namespace": namespace, "manifests": [{"manifest": it}]} | read
        return Samples(
            MANIFEST, good, {"manifests": [{"manifest": {"kind": "X"}}]}, good | never, {"v": "x"}, "cluster"
        )
    if deployer == "helm":
        packed = base64.b64encode(archive(chart(it=it))).decode()
        good = {"name": "it", "namespace": namespace, "chart": {"archive": {"raw": packed}}} | read
        return Samples(kind, good, {"name": "it"}, good | never, {"v": "x"}, "cluster")
    if deployer == "terraform":
        endless = (
            'resource "terraform_data" "it" {\n provisioner "local-exec" { command = "exec sleep 600" }\n}'
        )
        modules = ({"files": {"main.tf": text}} for text in ('output "v" { value = "x" }', "}", endless))
        return Samples(kind, *modules, {"v": "x"})
    return Samples(kind, {"export": {"v": "x"}}, {"phase": "Failed"}, {"phase": "Progressing"}, {"v": "x"})


@pytest.mark.parametrize("deployer", ["manifest", "helm", "terraform", "mock"])
async def test_our_deployers_conform(tenant, deployer):
    samples = samples_for(deployer, tenant.namespace)
    assert await check_conformance(tenant.plane.kubeconfig, tenant.namespace, samples, PATIENCE) == []


async def test_the_example_deployer_installs_is_discovered_and_conforms(control_plane, namespace, tmp_path):
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    installed = await run(PYTHON, "-m", "pip", "install", *offline, "--target", tmp_path, EXAMPLE)
    assert installed.status == 0, installed.err
    assert len((EXAMPLE / "password_deployer.py").read_text().splitlines()) < 50
    samples = Samples("example.com/password", {"length": 10}, {"length": 1}, exports={"length": 10})
    async with running(control_plane, "deployer", "password", environment={"PYTHONPATH": str(tmp_path)}):
        assert await check_conformance(control_plane.kubeconfig, namespace, samples, PATIENCE) == []


@pytest.mark.parametrize(
    ("flaw", "violation"),
    [
        (None, None),
        ("succeeds early", "a final phase without jobIDFinished"),
        ("stale generation", "observedGeneration"),
        ("wrong export key", "exportRef names no Secret"),
        ("hides failures", "in the phase Succeeded, not Failed"),
        ("takes every type", "it changed an item of another type"),
        ("uninstalls unasked", "it changed a deleted item without a job"),
        ("keeps the finalizer", "it did not remove the finalizer"),
    ],
)
async def test_a_deployer_without_the_sdk_conforms_unless_it_is_broken(
    control_plane, namespace, flaw, violation
):
    connection = control_plane.client.connection
    samples = Samples(bare_deployer.TYPE, {"v": 1}, {"fail": True}, exports={"v": 1})
    patience = 2 if flaw == "keeps the finalizer" else PATIENCE
    violations = await until_first(
        check_conformance(control_plane.kubeconfig, namespace, samples, patience),
        bare_deployer.serve(connection.server, connection.tls, namespace, flaw),
    )
    assert violation in "\n".join(violations) if flaw else violations == []


async def test_the_guides_deployer_of_kubernetes_objects_conforms(tenant, tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "guides" / "writing-a-deployer.md").read_text()
    (code,) = (
        block.partition("```")[0] for block in guide.split("```python\n") if "class MottoConfig" in block
    )
    (tmp_path / "motto.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    samples = Samples("example.com/motto", {"text": "hello"}, {}, target="cluster")
    async with running(tenant.plane, "deployer", "motto.py", f"--namespaces={tenant.namespace}"):
        assert await check_conformance(tenant.plane.kubeconfig, tenant.namespace, samples, PATIENCE) == []
