"""Creates the kubeconfigs that template functions request, using the credentials of a Target."""

import base64
from datetime import datetime

from landscaper.api import names
from landscaper.api.builtin import SERVICE_ACCOUNT
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.kube.client import Client, path_of
from landscaper.kube.connection import kubeconfig_with
from landscaper.kube.errors import ApiError
from landscaper.kube.targets import Clusters, read_target

SHOOT = Kind("core.gardener.cloud/v1beta1", "Shoot", "shoots")


async def create_kubeconfig(management: Client, clusters: Clusters, namespace: str, call: Json) -> Json:
    """Returns the result of one template function. `call` holds the function's name and arguments."""
    if not names.is_object_name(call["target"]):
        raise BadInput("its last argument must be an imported Target")
    async with clusters.connected(await read_target(management, Key(namespace, call["target"]))) as client:
        if call["function"] == "getOidcKubeconfig":
            flags = [f"--oidc-issuer-url={call['issuer']}", f"--oidc-client-id={call['client']}"]
            flags += [f"--oidc-extra-scope={scope}" for scope in ("email", "profile", "groups")]
            login = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubectl"}
            return {
                "kubeconfig": _kubeconfig(
                    client, {"exec": login | {"args": ["oidc-login", "get-token", *flags]}}
                )
            }
        try:
            return await _request_credentials(client, call)
        except ApiError as error:
            raise (BadInput(str(error)) if 400 <= error.status < 429 else error) from None


async def _request_credentials(client: Client, call: Json) -> Json:
    key = Key(call["namespace"], call["name"])
    if call["function"] == "getShootAdminKubeconfig":
        status = await request_admin_kubeconfig(client, key, call["seconds"])
    else:
        status = await request_token(client, key, call["seconds"])
        status["kubeconfig"] = _kubeconfig(client, {"token": status["token"]})
    expiry = datetime.fromisoformat(status["expirationTimestamp"])
    return dict(
        status, expirationTimestamp=int(expiry.timestamp()), expirationTimestampReadable=expiry.isoformat(" ")
    )


async def request_admin_kubeconfig(garden: Client, shoot: Key, seconds: int) -> Json:
    """Returns `kubeconfig`, encoded in base64, and `expirationTimestamp`."""
    kind = {"apiVersion": "authentication.gardener.cloud/v1alpha1", "kind": "AdminKubeconfigRequest"}
    return await _request(
        garden, SHOOT, shoot, "adminkubeconfig", kind | {"spec": {"expirationSeconds": seconds}}
    )


async def request_token(client: Client, account: Key, seconds: int) -> Json:
    """Returns `token` and `expirationTimestamp`."""
    return await _request(client, SERVICE_ACCOUNT, account, "token", {"spec": {"expirationSeconds": seconds}})


async def _request(client: Client, kind: Kind, key: Key, subresource: str, body: Json) -> Json:
    if not all(map(names.is_object_name, key)):
        raise BadInput(f'"{key}" is no namespace and name')
    return dict((await client.request("POST", f"{path_of(kind, key)}/{subresource}", body))["status"])


def _kubeconfig(client: Client, user: Json) -> str:
    # The proxy from the environment is the operator's, and its URL may hold a password.
    kubeconfig = kubeconfig_with(client.connection, user, client.connection.proxy)
    return base64.b64encode(yaml.dump(kubeconfig).encode()).decode()
