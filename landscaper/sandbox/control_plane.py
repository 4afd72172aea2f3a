"""Runs etcd, kube-apiserver and kube-controller-manager on loopback, with their state in one folder."""

import asyncio
import base64
import fcntl
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from landscaper.api.builtin import NAMESPACE
from landscaper.api.meta.base import Key, utc_now
from landscaper.base.errors import BadInput
from landscaper.base.tasks import stop, until_first
from landscaper.formats import yaml
from landscaper.kube.client import Client
from landscaper.kube.connection import own_connection
from landscaper.kube.errors import ApiError
from landscaper.runtime.certificates import PrivateKey, certificate_pem, key_pem, name_of, new_key
from landscaper.runtime.crds import install_crds
from landscaper.sandbox.node import SimulatedNode
from landscaper.sandbox.processes import Process, free_port
from landscaper.sandbox.tools import fetch_tools

_START_SECONDS = 120
_HOLDERS = {"ca": {"apiserver": "", "admin": "system:masters"}, "etcd-ca": {"etcd": ""}}
_MARK = ".landscaper-sandbox"


@dataclass
class ControlPlane:
    folder: Path
    tools: Path
    client: Client
    processes: dict[str, Process] = field(default_factory=dict)

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"


@asynccontextmanager
async def control_plane(
    folder: Path,
    with_crds: bool = True,
    simulated_node: bool = True,
    overrides: Mapping[str, Mapping[str, object]] = {},
) -> AsyncIterator[ControlPlane]:
    """`overrides` has further flags, by the name of the program."""
    folder = folder.resolve()
    async with AsyncExitStack() as cleanup:
        _lock_folder(folder, cleanup)
        tools = await fetch_tools()
        ensure_certificates(folder / "pki")
        port, etcd_port = _api_port(folder), free_port()
        _write_kubeconfig(folder, port)
        processes: dict[str, Process] = {}

        async def start(name: str, flags: dict[str, object], grace: float) -> None:
            flags = {**flags, **overrides.get(name, {})}
            command = [tools / name, *(f"--{flag}={value}" for flag, value in flags.items())]
            process = processes[name] = Process(name, command, folder / "logs")
            cleanup.push_async_callback(process.stop, grace)
            await process.start()

        await start("etcd", _etcd_flags(folder, etcd_port), grace=10)
        # The other two keep no state, and a graceful API server would wait for every open watch.
        await start("kube-apiserver", _apiserver_flags(folder, port, etcd_port), grace=0)
        client = await cleanup.enter_async_context(Client(await own_connection(str(folder / "kubeconfig"))))
        await until_first(
            wait_until_serving(client), *(process.fail_when_ended() for process in processes.values())
        )
        if with_crds:
            # The CRDs come before the garbage collector, which would otherwise take half a minute to see
            # them.
            await install_crds(client)
        await start("kube-controller-manager", _manager_flags(folder), grace=0)
        if simulated_node:
            node = SimulatedNode(client, folder / "pki")
            cleanup.push_async_callback(stop, [asyncio.create_task(node.run())])
        yield ControlPlane(folder, tools, client, processes)


async def wait_until_serving(client: Client) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while True:
                with suppress(ApiError):
                    if await client.text("/readyz") == "ok" and await client.get(
                        NAMESPACE, Key("", "default")
                    ):
                        return
                await asyncio.sleep(0.1)
    raise BadInput(f"the API server was not ready within {_START_SECONDS} seconds; see its log")


def _lock_folder(folder: Path, cleanup: AsyncExitStack) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / _MARK).exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} holds other files; give --dir an empty or new folder")
    folder.chmod(0o700)
    lock = cleanup.enter_context((folder / _MARK).open("a"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInput(f"another `landscaper up` is using {folder}; stop it, or give another --dir") from None
    (folder / ".gitignore").write_text("*\n")


def _api_port(folder: Path) -> int:
    """Returns the same port as last time if it is free, so that copies of the kubeconfig keep working."""
    file = folder / "port"
    port = free_port(int(file.read_text() or 0) if file.exists() else 0)
    file.write_text(str(port))
    return port


def _write_kubeconfig(folder: Path, port: int) -> None:
    def inline(name: str) -> str:
        return base64.b64encode((folder / "pki" / name).read_bytes()).decode()

    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": inline("ca.crt")}
    user = {"client-certificate-data": inline("admin.crt"), "client-key-data": inline("admin.key")}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "landscaper",
        "contexts": [{"name": "landscaper", "context": {"cluster": "landscaper", "user": "admin"}}],
        "clusters": [{"name": "landscaper", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
    }
    (folder / "kubeconfig").touch(mode=0o600)
    (folder / "kubeconfig").write_text(yaml.dump(kubeconfig))


def _etcd_flags(folder: Path, port: int) -> dict[str, object]:
    pki, url, peer_url = folder / "pki", f"https://127.0.0.1:{port}", f"https://127.0.0.1:{free_port()}"
    tls = {
        "cert-file": pki / "etcd.crt",
        "key-file": pki / "etcd.key",
        "trusted-ca-file": pki / "etcd-ca.crt",
    }
    return {
        "data-dir": folder / "etcd",
        "logger": "zap",
        "log-level": "warn",
        "listen-client-urls": url,
        "advertise-client-urls": url,
        "listen-peer-urls": peer_url,
        "initial-advertise-peer-urls": peer_url,
        "initial-cluster": f"default={peer_url}",
        **{f"{side}{flag}": value for side in ("", "peer-") for flag, value in tls.items()},
        **{f"{side}client-cert-auth": "true" for side in ("", "peer-")},
    }


def _apiserver_flags(folder: Path, port: int, etcd_port: int) -> dict[str, object]:
    pki = folder / "pki"
    return {
        # These four keep webhooks and aggregated APIs from making it dial anything but loopback.
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "127.96.0.0/16",
        "secure-port": port,
        "cert-dir": pki,
        "tls-cert-file": pki / "apiserver.crt",
        "tls-private-key-file": pki / "apiserver.key",
        "client-ca-file": pki / "ca.crt",
        "authorization-mode": "RBAC",
        "allow-privileged": "true",
        "disable-admission-plugins": "TaintNodesByCondition",
        "etcd-servers": f"https://127.0.0.1:{etcd_port}",
        "etcd-cafile": pki / "etcd-ca.crt",
        "etcd-certfile": pki / "etcd.crt",
        "etcd-keyfile": pki / "etcd.key",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": pki / "service-accounts.key",
        "service-account-signing-key-file": pki / "service-accounts.key",
    }


def _manager_flags(folder: Path) -> dict[str, object]:
    return {
        "kubeconfig": folder / "kubeconfig",
        "secure-port": 0,
        "leader-elect": "false",
        # The simulated node has no heartbeat and no volumes.
        "controllers": "*,-node-lifecycle-controller,-persistentvolume-binder-controller",
        "flex-volume-plugin-dir": folder / "volume-plugins",
        "kube-api-qps": 200,
        "kube-api-burst": 400,
        "root-ca-file": folder / "pki" / "ca.crt",
        "service-account-private-key-file": folder / "pki" / "service-accounts.key",
    }


def ensure_certificates(folder: Path, more_hosts: tuple[str, ...] = ()) -> None:
    """Creates the keys and certificates unless they exist. etcd has a CA of its own, so that no client of the
    API server can bypass the API server.
    """
    if (folder / "service-accounts.key").exists():
        return
    folder.mkdir(exist_ok=True)
    valid = utc_now() - timedelta(days=1), utc_now() + timedelta(days=3650)
    for authority, holders in _HOLDERS.items():
        issuer = name_of(f"landscaper-{authority}"), _stored_key(folder / f"{authority}.key")
        (folder / f"{authority}.crt").write_bytes(certificate_pem(*issuer, valid))
        for holder, group in holders.items():
            subject = name_of(holder, group), _stored_key(folder / f"{holder}.key")
            (folder / f"{holder}.crt").write_bytes(
                certificate_pem(*subject, valid, ("localhost", "127.0.0.1", *more_hosts), issuer)
            )
    _stored_key(folder / "service-accounts.key")


def _stored_key(file: Path) -> PrivateKey:
    key = new_key()
    file.touch(mode=0o600)
    file.write_bytes(key_pem(key))
    return key
