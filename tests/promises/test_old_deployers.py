"""Runs the example deployers that earlier versions have shown. The copies in deployers/ are never edited."""

from pathlib import Path

import pytest

from landscaper.api import names
from landscaper.api.kinds.data import Target
from landscaper.testing import Samples, check_conformance, running
from tests.tenant import PATIENCE

# One example leaves these two functions to its reader.
RECORDS = """
from pathlib import Path


async def upsert_record(account, host_name):
    Path(f"{host_name}.hosts").touch()
    return f"{host_name}.{account['zone']}"


async def remove_record(account, host_name):
    Path(f"{host_name}.hosts").unlink(missing_ok=True)
"""
DNS, FQDN = "example.com/dns", {"fqdn": "shop.example.com"}
SAMPLES = {
    "password": Samples("example.com/password", {"length": 10}, {"length": 1}, exports={"length": 10}),
    "dns_at_a_target": Samples(DNS, {"hostName": "shop"}, {}, exports=FQDN, target="account"),
    "dns_in_a_file": Samples(DNS, {"hostName": "shop", "address": "192.0.2.1"}, {}, exports=FQDN),
}


@pytest.mark.parametrize("name", SAMPLES)
async def test_an_old_example_runs_unchanged(control_plane, namespace, tmp_path, monkeypatch, name):
    code = (Path(__file__).parent / "deployers" / f"{name}.py.txt").read_text()
    (tmp_path / "old.py").write_text(code + RECORDS if "upsert_record" in code else code)
    monkeypatch.chdir(tmp_path)
    account = {
        "apiVersion": names.API_VERSION,
        "kind": "Target",
        "metadata": {"name": "account", "namespace": namespace},
        "spec": {"type": "example.com/dns-account", "config": {"zone": "example.com"}},
    }
    await control_plane.client.create(Target.kind, account)
    async with running(control_plane, "deployer", str(tmp_path / "old.py"), f"--namespaces={namespace}"):
        assert await check_conformance(control_plane.kubeconfig, namespace, SAMPLES[name], PATIENCE) == []
    assert not list(tmp_path.glob("*.hosts"))
