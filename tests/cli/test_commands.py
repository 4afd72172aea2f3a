"""Tests of the commands that apply, watch, control and delete Installations in a cluster."""

import json
import re
import shlex

from tests.builders import (
    as_file,
    blueprint,
    child,
    claim,
    config_map,
    data_object,
    gate,
    installation,
    item,
    relay,
)
from tests.launcher import landscaper_program
from tests.tenant import landscaper, run


async def test_apply_status_and_delete(tenant, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/blueprint.yaml").write_text(
        blueprint(subinstallations=[child("db", relay("db"))])["blueprint.yaml"]
    )
    (tmp_path / "parts/.env").write_text("not for the cluster")
    app = installation("app", {})
    app["spec"]["blueprint"] = {"path": "./parts"}
    (tmp_path / "app.yaml").write_bytes(as_file(app))
    assert (await tenant.cli("apply", "-f", tmp_path, "--wait")).status == 0
    assert list((await tenant.get("Installation", "app"))["spec"]["blueprint"]["inline"]["filesystem"]) == [
        "blueprint.yaml"
    ]

    assert (await tenant.cli("status")).out.splitlines() == [
        "Installation\tapp\tSucceeded",
        "Installation\tapp/db\tSucceeded",
        "DeployItem\tapp/db/main\tSucceeded",
    ]
    (shown,) = json.loads((await tenant.cli("status", "app/db", "-o", "json")).out)["installations"]
    assert (shown["path"], shown["parts"][0]["path"]) == ("app/db", "app/db/main")
    assert 'did you mean "app/db"' in (await tenant.cli("status", "app/bd")).err
    assert "made again by its parent" in (await tenant.cli("delete", "app/db")).err

    assert (await tenant.cli("delete", "-f", tmp_path)).status == 0
    assert await tenant.get("Installation", "app") is None
    assert await tenant.get("ConfigMap", "db") is None


async def test_wait_fails_with_the_cause_and_ignores_a_stale_status(tenant):
    files = blueprint(item("main", config_map("{{ imports.name }}")), imports=["name"])
    await tenant.deploy(data_object("name", "good"), installation("app", files, imports={"name": "name"}))
    controller = tenant.plane.processes["controller"]
    await controller.stop()
    try:
        await tenant.put(data_object("name", "Bad"))
        assert "timed out" in (await tenant.cli("wait", "--timeout=1s")).err
    finally:
        await controller.start()
    failed = await tenant.cli("wait", "app")
    assert failed.status == 1
    assert failed.err.startswith(f"error: app/main: ConfigMap {tenant.namespace}/Bad")
    assert (
        await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(data_object("name", "fixed")))
    ).status == 0
    assert await tenant.get("ConfigMap", "fixed")


async def test_reconcile_suspend_resume_interrupt_and_approve_control_a_run(tenant):
    await tenant.deploy(installation("app", blueprint(item("main", claim("data")))))
    assert (await tenant.cli("reconcile", "app", "--wait")).status == 0
    assert await tenant.runs("app") == [2]
    assert "nothing in app waits" in (await tenant.cli("approve", "app")).err

    await tenant.cli("suspend", "app")
    await tenant.put(installation("app", blueprint(item("main", **gate("open")))))
    await tenant.says("app", "suspended")
    assert (await tenant.cli("wait", "app")).err == "error: app: suspended\n"
    assert "resume it first" in (await tenant.cli("approve", "app")).err
    await tenant.cli("resume", "app")
    await tenant.says("app", "gate")
    await tenant.cli("interrupt", "app")
    await tenant.fails("app", "interrupted")

    await tenant.put(config_map("open"))
    await tenant.cli("reconcile", "app")
    await tenant.says("app", "landscaper approve app")
    assert (await tenant.cli("approve", "app", "--id", "other")).status == 1
    assert "PersistentVolumeClaim" in (await tenant.cli("approve", "app")).out
    await tenant.succeeded("app")


async def test_init_installs_the_crds_and_commands_report_missing_ones(remote):
    assert "landscaper init" in (await remote.cli("status")).err
    assert (await remote.cli("init", "--crds-only")).status == 0
    assert (await remote.kubectl("get", "inst,di,dobj,tgt,ctx")).status == 0


async def test_apply_reports_a_terminating_object(tenant):
    held = config_map("held") | {"metadata": {"name": "held", "finalizers": ["example.com/held"]}}
    await tenant.put(held)
    await tenant.delete("held", "ConfigMap")
    assert "is being deleted" in (await tenant.cli("apply", "-f", "-", stdin=as_file(held))).err


async def test_bash_completes_commands_options_and_names(tenant):
    await tenant.deploy(installation("shop", relay("shop")))
    script = (await landscaper("completion", "bash")).out

    async def offered(*words):
        line = f"COMP_WORDS=(landscaper {shlex.join(words)}); COMP_CWORD={len(words)}"
        call = f'_landscaper_completion {landscaper_program()}; echo "${{COMPREPLY[@]}}"'
        ran = await run("bash", "-c", f"{script}\n{line}; {call}")
        assert not ran.err
        return ran.out.split()

    assert await offered("re") == ["render", "reconcile", "resume"]
    assert await offered("delete", "--cas") == ["--cascade"]
    assert await offered(
        "--kubeconfig", str(tenant.plane.kubeconfig), "wait", "-n", tenant.namespace, "s"
    ) == ["shop"]
    assert await offered("--kubeconfig", "none", "wait", "") == []


async def test_status_draws_a_tree_on_a_terminal_and_lists_versions(tenant, monkeypatch):
    await tenant.deploy(installation("app", relay("app")))
    versions = (await tenant.cli("status", "--versions")).out.splitlines()
    assert versions[0].split() == ["NAMESPACE", "NAME", "VERSION", "REVISION", "COMMIT", "PHASE", "HEALTH"]
    assert versions[1].split() == [tenant.namespace, "app", "-", "1", "-", "Succeeded", "Healthy"]

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    drawn = re.sub(r"\x1b\[[0-9;?]*\w", "", (await tenant.cli("status")).out)
    assert drawn.splitlines()[-2:] == ["✓ app  Succeeded", "└── ✓ main  Succeeded"]
