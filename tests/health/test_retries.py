"""Failures whose cause can pass heal by themselves, and nothing that has begun is repeated."""

import asyncio
import itertools
import json
import os
import ssl
from contextlib import suppress
from datetime import timedelta

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput, NotYet, TryAgain
from landscaper.engine.core.writes import SetStatus
from landscaper.runtime.programs import run_program
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.errors import Unavailable
from landscaper.sources.git.repository import git_remote
from landscaper_deployers.terraform.program import NotBegun, _error_from, _mirror_settings
from tests.builders import (
    blueprint,
    chart,
    config_map,
    crd,
    hook,
    installation,
    item,
    job,
    kube,
    target,
    typed_item,
    unplaced,
)
from tests.chart_repositories import chart_repository, charts_for, named_chart
from tests.deployers.test_terraform import app as terraform_app
from tests.deployers.test_terraform import script
from tests.remotes import archive, git_backend, serving
from tests.tenant import message, phase

AGAIN = "tried again by itself"


class Outage:
    """Makes the deployer in memory fail on the value "new", until the outage is over."""

    def __init__(self, tenant):
        self.is_over, self.started = False, []
        run = tenant._deployer._run

        def run_or_fail(item):
            if self.is_over or "new" not in str(item.spec.config):
                return run(item)
            status, now = item.status, tenant.cluster.now
            if not status.picked_up:
                self.started.append(now)
                return status.reported(Phase.PROGRESSING, Reason.RETRYING, "503", 1, now)
            return status.reported(Phase.FAILED, Reason.TIMEOUT, "503", 1, now, may_pass=True)

        tenant._deployer._run = run_or_fail


def app(value, **fields):
    return installation("app", blueprint(item("main", config_map("it", value=value))), **fields)


async def test_retries_slow_down_and_leave_the_installation_alone(in_memory):
    outage = Outage(in_memory)
    await in_memory.put(app("new"))
    await in_memory.fails("app", AGAIN)
    async with in_memory.history("Installation") as changes:
        before = len(changes)
        await in_memory.until("DeployItem", "app/main", lambda _: len(outage.started) == 9)
        assert len(changes) == before
    pauses = [(later - earlier).total_seconds() for earlier, later in itertools.pairwise(outage.started)]
    assert pauses == [15, 30, 60, 120, 240, 480, 600, 600]

    await in_memory.annotate("app", names.OPERATION, "reconcile")
    await in_memory.until("DeployItem", "app/main", lambda _: len(outage.started) == 11)
    assert outage.started[-1] - outage.started[-2] == timedelta(seconds=15)
    outage.is_over = True
    await in_memory.succeeded("app")


@pytest.mark.parametrize("end", ["rollback", "interrupt", "hook"])
async def test_no_retry_follows(in_memory, end):
    outage = Outage(in_memory)
    if end == "rollback":
        await in_memory.deploy(app("old", rollback={"onFailure": True}))
        await in_memory.put(app("new", rollback={"onFailure": True}))
    elif end == "interrupt":
        await in_memory.put(app("new"))
        await in_memory.annotate("app", names.OPERATION, "interrupt")
    else:
        first = item("first", config_map("it", value="new")) | {"hook": {"when": "preInstall"}}
        await in_memory.put(installation("app", blueprint(first)))
    with pytest.raises(pytest.fail.Exception):
        await in_memory.until("Installation", "app", lambda _: len(outage.started) > 1)
    failed = await in_memory.get("Installation", "app")
    assert (phase(failed), len(outage.started)) == ("Failed", 1)
    assert AGAIN not in message(failed)


async def test_a_deployer_that_comes_late_gets_a_job(in_memory):
    step, in_memory._deployer.step = in_memory._deployer.step, lambda: False
    await in_memory.put(app("old"))
    assert AGAIN in await in_memory.fails("app", "no deployer of type")
    in_memory._deployer.step = step
    await in_memory.succeeded("app")


@pytest.mark.parametrize("hook_has_failed", [False, True])
async def test_an_uninstall_is_repeated_unless_its_hook_has_failed(in_memory, hook_has_failed):
    tried, cluster = [], in_memory.cluster

    def fail(item):
        tried.append(item.status.job_id)
        status = item.status.replace(unrepeatable_job_id=item.status.job_id if hook_has_failed else "")
        status = status.reported(Phase.DELETE_FAILED, Reason.DEPLOY_FAILED, "no", 1, cluster.now)
        cluster.write(SetStatus(item, status))

    await in_memory.deploy(app("old"))
    in_memory._deployer._uninstall = fail
    await in_memory.delete("app")
    with suppress(pytest.fail.Exception):
        await in_memory.until("Installation", "app", lambda _: len(tried) == 2)
    assert len(tried) == (1 if hook_has_failed else 2)
    await in_memory.annotate("app", names.OPERATION, "reconcile")
    assert len(tried) == (2 if hook_has_failed else 3)


async def status_of(tenant, path):
    return DeployItem.model_validate(await tenant.get("DeployItem", path)).status


async def test_what_comes_late_heals_and_what_has_run_is_not_repeated(tenant):
    """The cases share one test, so that they share the pause before the first retry."""
    late, group = f"{tenant.namespace}-late", f"{tenant.namespace}.example.com"

    def root(name, made, files=None, **wired):
        return installation(name, blueprint(made, files=files), **wired)

    def helm(name, source=None, **config):
        return typed_item("helm", source=source) | {
            "config": config | {"name": name, "namespace": tenant.namespace}
        }

    def from_files(name, files):
        return root(name, helm(name, source={"path": "chart"}), {"chart": files})

    elsewhere = kube("v1", "ConfigMap", "it", metadata={"namespace": late})
    guarded = kube("v1", "ConfigMap", "guarded", metadata={"labels": {"guarded-by": tenant.namespace}})
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    webhook = {
        "name": group,
        "rules": [rule],
        "objectSelector": {"matchLabels": guarded["metadata"]["labels"]},
        "clientConfig": {"service": {"namespace": tenant.namespace, "name": "absent"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    admission = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    await tenant.put(kube(*admission, group, webhooks=[webhook]))

    async def cluster(request):
        return web.Response(status=503)

    async with chart_repository() as charts, serving(cluster) as port:
        charts.publish("web", "1.0.0")
        kubeconfig = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "it", "user": {}}],
        }
        listed = {"helmChartRepoUrl": charts.url, "helmChartName": "web", "helmChartVersion": "2.0.0"}
        needs = [{"name": "db", "version": "1.0.0", "repository": charts.url}]
        healing = {
            "version": root("version", helm("version", chart={"helmChartRepo": listed})),
            "dependency": from_files("dependency", named_chart("parent", dependencies=needs)),
            "kind": root("kind", item("main", kube(f"{group}/v1", "Widget", "it"), timeout="2s")),
            "namespace": root("namespace", item("main", elsewhere, timeout="2s")),
            "webhook": root("webhook", item("main", guarded, timeout="2s")),
        }
        away = root("away", item("main", config_map("away"), timeout="2s"), target="away")
        failing = unplaced(job("migrate", simulate="fail"))
        resting = {
            "job": root("job", item("main", job("fails", simulate="fail"))),
            "hook": from_files("hook", chart(it=hook(failing, "pre-install"))),
            "apply": terraform_app(script("echo connection refused; exit 1"))
            | {"metadata": {"name": "apply"}},
        }
        await tenant.put(
            target("away", {"kubeconfig": json.dumps(kubeconfig)}), away, *healing.values(), *resting.values()
        )
        causes = {}
        for name in (*healing, "away"):
            causes[name] = await tenant.fails(name, AGAIN)
        charts.publish("web", "2.0.0")
        charts.publish("db", "1.0.0")
        await tenant.put(crd(group), kube("v1", "Namespace", late))
        await tenant.delete(group, ":".join(admission))
        for name in resting:
            assert AGAIN not in await tenant.fails(name, "")
        await tenant.succeeded(*healing)
    assert "has no version 2.0.0" in causes["version"]
    assert "failed calling webhook" in causes["webhook"]
    assert await tenant.runs(*healing) == [1] * len(healing)
    for name in ("hook", "apply"):
        assert not (await status_of(tenant, f"{name}/main")).is_repeatable
    for name in ("away", "apply"):
        await tenant.annotate(name, names.DELETE_WITHOUT_UNINSTALL, "true")
        await tenant.delete(name)


async def test_a_missing_tag_may_come(registry):
    await registry.push("late/web", "1.0.0", archive({"web": named_chart("web")}))
    for reference in ("late/web:2.0.0", "late/web:2.x", "late/other:1.0.0"):
        with pytest.raises(NotYet):
            await charts_for().from_registry(f"{registry.host}/{reference}")


async def test_a_fetch_that_is_cut_anywhere_is_tried_again(repository, tmp_path):
    commit = await repository.commit({"file": os.urandom(3000).hex()})
    cut_after, wrong = 0, []

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)

        async def forward():
            with suppress(ConnectionError):
                while chunk := await reader.read(2**16):
                    to_server.write(chunk)
            to_server.close()

        nonlocal left
        forwarding = asyncio.create_task(forward())
        while left and (chunk := await from_server.read(left)):
            left -= len(chunk)
            writer.write(chunk)
        writer.close()
        await forwarding

    async with (
        serving(git_backend(repository)) as port,
        await asyncio.start_server(relay, "127.0.0.1") as front,
    ):
        url = f"http://127.0.0.1:{front.sockets[0].getsockname()[1]}/repository"
        async with git_remote(url, Credentials(), AccessPolicy(), plain_http=True) as git:
            await git.create(tmp_path / "clone", commit)
            while True:
                left = cut_after
                try:
                    await git.fetch(tmp_path / "clone", commit, 1, "refs/it")
                    break
                except Unavailable:
                    pass
                except NotYet as error:
                    # Cut within its headers, the first answer looks like that of a server without git.
                    if "dumb http transport" not in str(error):
                        wrong.append((cut_after, str(error)))
                cut_after += 37 if cut_after < 1500 else 500
                assert cut_after < 20_000, wrong
    assert cut_after > 3000
    assert not wrong, str(wrong)


@pytest.fixture
async def tofu(tmp_path):
    program = str(await fetch_tools() / "tofu")

    async def run(command, *flags, **environment):
        """Returns the error that the deployer would raise."""
        ran = await run_program(
            [program, command, "-no-color", "-input=false", *flags],
            tmp_path,
            folder=tmp_path,
            environment=environment,
            network=True,
        )
        return _error_from("tofu", command, ran, ran.errors) if ran.status else None

    return run


def answer(request, status):
    if not status:
        request.transport.close()
    return web.Response(status=status or 200)


@pytest.mark.parametrize(
    ("status", "expected"), [(503, TryAgain), (429, TryAgain), (0, TryAgain), (404, NotYet)]
)
async def test_a_failing_provider_mirror_is_tried_again(tofu, tmp_path, pki, status, expected):
    async def mirror(request):
        return answer(request, status)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    (tmp_path / "main.tf").write_text('resource "random_id" "it" { byte_length = 4 }')
    async with serving(mirror, tls) as port:
        (tmp_path / "rc").write_bytes(_mirror_settings(f"https://127.0.0.1:{port}"))
        error = await tofu("init", TF_CLI_CONFIG_FILE=str(tmp_path / "rc"), SSL_CERT_FILE=str(pki / "ca.crt"))
    assert type(error) is expected, error


async def test_a_failing_backend_is_tried_again_until_the_apply_has_begun(tofu, tmp_path):
    status = 404

    async def backend(request):
        return answer(request, status if request.method == "GET" else 200)

    async with serving(backend) as port:
        settings = f'address = "http://127.0.0.1:{port}/state"\nretry_max = 0'
        module = f'terraform {{\nbackend "http" {{\n{settings}\n}}\n}}\n'
        (tmp_path / "main.tf").write_text(module + script("echo 503 Service Unavailable; exit 1"))
        assert not await tofu("init")
        assert not await tofu("plan", "-out=saved")
        for status in (503, 429, 0):  # noqa: B007
            assert type(error := await tofu("plan")) is TryAgain, error
        assert type(error := await tofu("apply", "saved")) is NotBegun, error
        assert type(error := await tofu("init", "-reconfigure")) is TryAgain, error
        status = 404
        assert type(error := await tofu("apply", "saved")) is BadInput, error
        (tmp_path / "main.tf").write_text(module + 'output "it" { value = "bad gateway" + var.typo }')
        assert type(error := await tofu("plan")) is BadInput, error
