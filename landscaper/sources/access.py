"""The policy for which hosts tenants may reach, and the credentials that they bring."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import SplitResult, urlsplit

import orjson

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import decoded
from landscaper.formats.hosts import HostPolicy, is_loopback

DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


@dataclass(frozen=True)
class AccessPolicy:
    hosts: HostPolicy = field(default_factory=HostPolicy)
    local_paths: bool = False

    def checked(self, url: str, schemes: tuple[str, ...], plain_http: bool) -> SplitResult:
        """Returns the parts of the URL. Raises BadInput if it is malformed or not allowed."""
        try:
            parts = urlsplit(url)
            usable = parts.scheme in schemes and parts.port != 0 and url.isprintable() and "\\" not in url
        except ValueError:
            usable = False
        if not usable or not parts.hostname or parts.hostname.startswith("-") or "%" in parts.netloc:
            raise BadInput(
                f"the address must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}"
            )
        if parts.password or (parts.username and parts.scheme != "ssh"):
            raise BadInput("the address holds credentials; put them into a Secret")
        self.hosts.check(parts.hostname)
        if parts.scheme == "http" and not plain_http and not is_loopback(parts.hostname):
            raise BadInput(f"plain HTTP to {parts.hostname} needs `plainHttp: true`")
        return parts


@dataclass(frozen=True, repr=False)
class Credentials:
    authorization: str | None = None
    authority: str | None = None
    """A CA certificate to trust."""
    ssh_key: str | None = None
    known_hosts: str | None = None

    @classmethod
    def from_secret(cls, keys: Mapping[str, bytes], host: str) -> Self:
        """Reads the keys that Flux uses, and those of Kubernetes' own Secret types."""

        def text(*names: str) -> str | None:
            return next(
                (decoded(keys[name], f'the key "{name}"').strip() for name in names if name in keys), None
            )

        authorization = (
            _from_docker_config(keys[".dockerconfigjson"], host) if ".dockerconfigjson" in keys else None
        )
        if token := text("bearerToken"):
            authorization = f"Bearer {token}"
        elif password := text("password"):
            authorization = _basic(text("username") or "git", password)
        if authorization and not authorization.isprintable():
            raise BadInput("the credentials hold a line break")
        return cls(authorization, text("ca.crt"), text("identity", "ssh-privatekey"), text("known_hosts"))

    @property
    def secrets(self) -> list[str]:
        return [self.authorization.partition(" ")[2]] if self.authorization else []


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _from_docker_config(content: bytes, host: str) -> str | None:
    try:
        for address, entry in orjson.loads(content).get("auths", {}).items():
            named = address.rpartition("://")[2].partition("/")[0]
            if entry and (named == host or (named in DOCKER_HUB and host in DOCKER_HUB)):
                if entry.get("identitytoken"):
                    raise BadInput(f"the credentials for {host} are an identity token; use a password")
                return (
                    f"Basic {entry['auth']}"
                    if entry.get("auth")
                    else _basic(entry["username"], entry["password"])
                )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput("the pull secret's .dockerconfigjson is no Docker configuration") from None
    return None
