"""Runs two replicas of the web view for a team as the chart would, behind a proxy that takes turns."""

import itertools
import json
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from landscaper.api.builtin import Secret, content_of, encoded_data
from landscaper.api.meta.base import Key
from landscaper.formats import yaml
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.sandbox.components import write_kubeconfig
from landscaper.sandbox.processes import free_port
from tests.builders import kube
from tests.launcher import landscaper_program
from tests.remotes import listening
from tests.tenant import run
from tests.ui.server import Server

COOKIE = "__Host-landscaper"
_RBAC = "rbac.authorization.k8s.io"
_NOT_PASSED_ON = ("connection", "content-length", "transfer-encoding")


class Member(Server):
    """Talks to the view with a session's cookie."""

    def __init__(self, origin, token):
        self.origin, self.token = origin, token

    async def request(self, path, method="GET", **headers):
        usual = {"Authorization": None, "Cookie": f"{COOKIE}={self.token}"}
        return await super().request(path, method, **(usual | headers))


@dataclass
class Team:
    url: str
    client: object
    folder: Path

    async def sessions_of(self, email):
        stored = await self.client.list_all(Secret.kind, f"{HOME_NAMESPACE}-sessions")
        found = [(secret, json.loads(content_of(secret)["session"])) for secret in stored]
        return [
            (secret, session) for secret, session in found if (session["claims"] or {}).get("email") == email
        ]

    async def let_time_pass(self, email, seconds):
        for secret, session in await self.sessions_of(email):
            earlier = {name: session[name] - seconds for name in ("started", "confirmed", "claimed")}
            data = encoded_data({"session": json.dumps(session | earlier).encode()})
            await self.client.replace(Secret.kind, secret | {"data": data})


async def bind(tenant, role, user="", group=""):
    """The RoleBinding is named as the role."""
    reference = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": f"landscaper-{role}"}
    subject = {"apiGroup": _RBAC, "kind": "User" if user else "Group", "name": user or group}
    await tenant.put(kube(f"{_RBAC}/v1", "RoleBinding", role, roleRef=reference, subjects=[subject]))


@asynccontextmanager
async def team_view(plane, folder, provider):
    url = f"http://127.0.0.1:{free_port()}"
    client_id, secret = await provider.register(f"{url}/auth/callback")
    (folder / "clientSecret").write_text(f"{secret}\n")
    oidc = {"issuer": provider.issuer, "clientID": client_id, "secretName": "oidc"}
    arguments = await _install(plane, {"enabled": True, "url": url, "oidc": oidc})
    await write_kubeconfig(plane, Key(HOME_NAMESPACE, "landscaper-ui"), folder / "kubeconfig")
    arguments += [
        f"--kubeconfig={folder / 'kubeconfig'}",
        f"--oidc-secret-dir={folder}",
        "--metrics-address=",
    ]
    async with AsyncExitStack() as cleanup:
        ports = free_port(), free_port()
        for port in ports:
            command = [landscaper_program(), *arguments, f"--address=127.0.0.1:{port}"]
            await cleanup.enter_async_context(listening(f"ui-{port}", command, folder, port))
        await cleanup.enter_async_context(_proxy(URL(url).port, ports))
        yield Team(url, plane.client, folder)
    logs = "".join(file.read_text() for file in folder.glob("*.log"))
    assert ("signing in" in logs, "Traceback" in logs, secret in logs) == (True, False, False), logs


async def _install(plane, values):
    """Gives the view the rights that the chart gives it, and returns its arguments."""
    chart = Path(__file__).parents[2] / "deploy" / "chart"
    helm = plane.tools / "helm", "template", chart, f"--namespace={HOME_NAMESPACE}", "--set=image=none"
    rendered = await run(*helm, f"--set-json=ui={json.dumps(values)}")
    assert rendered.status == 0, rendered.err
    objects = [document.value for document in yaml.documents(rendered.out) if document.value]
    own = [
        obj for obj in objects if obj["metadata"].get("labels", {}).get("app.kubernetes.io/component") == "ui"
    ]
    for obj in sorted(
        [kube("v1", "Namespace", HOME_NAMESPACE), *own], key=lambda obj: obj["kind"] != "Namespace"
    ):
        if obj["kind"] in ("Namespace", "ServiceAccount") or obj["apiVersion"].startswith(_RBAC):
            await plane.client.apply(await plane.client.kind(obj["apiVersion"], obj["kind"]), obj)
    deployment = next(obj for obj in own if obj["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]["containers"][0]["args"]


@asynccontextmanager
async def _proxy(port, backends):
    turns = itertools.cycle(backends)
    session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)

    async def forward(request):
        url = URL(f"http://127.0.0.1:{next(turns)}{request.raw_path}", encoded=True)
        with suppress(aiohttp.ClientError):
            async with session.request(
                request.method, url, headers=request.headers, allow_redirects=False
            ) as got:
                headers = [pair for pair in got.headers.items() if pair[0].lower() not in _NOT_PASSED_ON]
                return web.Response(status=got.status, headers=headers, body=await got.read())
        return web.Response(status=502)

    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=0.1)
    async with session:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        try:
            yield
        finally:
            await runner.cleanup()
