"""Runs the credential plugin that the `exec` of the process's own kubeconfig names, as client-go does."""

import asyncio
import base64
import json
import math
import os
import shutil
import time
from contextlib import suppress
from typing import Any, Literal

from pydantic import AwareDatetime

from landscaper.api.meta.base import Json, Model
from landscaper.api.meta.parsing import parse
from landscaper.base.errors import BadInput, located
from landscaper.formats import yaml
from landscaper.kube.credentials import ClientCertificate, bearer, tls_for
from landscaper.kube.errors import ApiError

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = (
    *("server", "tls-server-name", "insecure-skip-tls-verify"),
    *("certificate-authority-data", "proxy-url", "disable-compression"),
)
# A plugin may wait for a person to log in with a browser.
_MAX_MINUTES = 10
_MAX_OUTPUT = 2**20
# Requests that were under way with an old token are refused together, and one run serves them all.
_SHORTEST_REFRESH_SECONDS = 1


class _Variable(Model):
    name: str
    value: str = ""


class _Settings(Model):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class _Status(Model):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: AwareDatetime | None = None


class ExecPlugin:
    """Keeps what the plugin has issued until that expires or is refused."""

    def __init__(self, settings: Any, cluster: Json) -> None:
        with located("exec"):
            self._settings = parse(_Settings, settings, [], sensitive=True)
        self.certificate: ClientCertificate | None = None
        self._cluster = cluster
        self._header: str | None = None
        self._expires = -math.inf
        self._refreshed = -math.inf
        self._run: asyncio.Task[None] | None = None

    async def authorize(self, refused: bool) -> str | None:
        stale = refused and time.monotonic() - self._refreshed > _SHORTEST_REFRESH_SECONDS
        if (stale or time.time() >= self._expires) and (not self._run or self._run.done()):
            self._expires, self._run = -math.inf, asyncio.create_task(self._refresh(refused))
            # Its failure is no news if every caller has given up.
            self._run.add_done_callback(lambda run: run.cancelled() or run.exception())
        if self._run and not self._run.done():
            # A caller with a short timeout must not end a run that others wait for.
            await asyncio.shield(self._run)
        return self._header

    async def _refresh(self, refused: bool) -> None:
        try:
            status = self._status_in(await self._output())
            self._header = bearer(status.token, "its token")
            self.certificate = self._certificate_in(status)
        except BadInput as error:
            raise ApiError(f"the credential plugin {self._settings.command} failed: {error}") from None
        self._expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
        self._refreshed = time.monotonic() if refused else -math.inf

    async def _output(self) -> bytes:
        settings = self._settings
        interactive = settings.interactive_mode != "Never" and os.isatty(0)
        if settings.interactive_mode == "Always" and not interactive:
            raise BadInput("its interactiveMode is Always, but standard input is not a terminal")
        environment = os.environ | {each.name: each.value for each in settings.env}
        try:
            # Its standard error is ours, because that is where it tells a person how to log in.
            process = await asyncio.create_subprocess_exec(
                settings.command,
                *settings.args,
                executable=_found(settings.command),
                env=environment | {"KUBERNETES_EXEC_INFO": json.dumps(self._request(interactive))},
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
        except FileNotFoundError:
            raise BadInput(f"it is not installed\n{settings.install_hint}".strip()) from None
        except (OSError, ValueError) as error:
            raise BadInput(f"it cannot be started: {error}") from None
        assert process.stdout
        output = b""
        try:
            async with asyncio.timeout(_MAX_MINUTES * 60):
                while chunk := await process.stdout.read(_MAX_OUTPUT):
                    if len(output := output + chunk) > _MAX_OUTPUT:
                        raise BadInput(f"it printed more than {_MAX_OUTPUT // 2**20} MiB")
                if status := await process.wait():
                    raise BadInput(f"it ended with status {status}")
        except TimeoutError:
            raise BadInput(f"it ran for more than {_MAX_MINUTES} minutes") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        return output

    def _request(self, interactive: bool) -> Json:
        spec: Json = {"interactive": interactive}
        if self._settings.provide_cluster_info:
            cluster, listed = self._cluster, self._cluster.get("extensions")
            extensions = {
                str(each.get("name")): each.get("extension")
                for each in (listed if isinstance(listed, list) else ())
                if isinstance(each, dict)
            }
            spec["cluster"] = {name: cluster[name] for name in _CLUSTER_FIELDS if cluster.get(name)}
            spec["cluster"]["config"] = extensions.get(_EXTENSION)
        return {"apiVersion": self._settings.api_version, "kind": "ExecCredential", "spec": spec}

    def _status_in(self, output: bytes) -> _Status:
        """No message quotes the output, which holds credentials."""
        try:
            answer = json.loads(output)
        except ValueError:
            try:
                answer = yaml.load_small(output.decode())
            except (BadInput, ValueError):
                answer = None
        if not isinstance(answer, dict) or not isinstance(answer.get("status"), dict):
            raise BadInput("it printed no ExecCredential with a status")
        if answer.get("apiVersion") != self._settings.api_version:
            raise BadInput(f"its answer is not of the apiVersion {self._settings.api_version}")
        status = parse(_Status, answer["status"], [], sensitive=True)
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise BadInput("it must give clientCertificateData and clientKeyData together")
        if not status.token and not status.client_certificate_data:
            raise BadInput("it gave neither a token nor a client certificate")
        return status

    def _certificate_in(self, status: _Status) -> ClientCertificate | None:
        if not status.client_certificate_data:
            return None
        pems = {
            "client-certificate-data": status.client_certificate_data,
            "client-key-data": status.client_key_data,
        }
        user = {name: base64.b64encode(text.encode()).decode() for name, text in pems.items()}
        # Connections are pooled by their TLS context, so only a new certificate gets a new one.
        if self.certificate and self.certificate.user_fields == user:
            return self.certificate
        return ClientCertificate(tls_for(self._cluster, user), user)


def _found(command: str) -> str:
    """Looks the command up in our own PATH, and not in one that the plugin's `env` sets."""
    if os.sep not in command and not (command := shutil.which(command) or ""):
        raise FileNotFoundError
    return command
