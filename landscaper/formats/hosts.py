"""Decides which hosts a tenant may make a controller connect to, and through which proxy."""

import ipaddress
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from landscaper.base.errors import BadInput

# AWS serves instance metadata over IPv6 from outside the link-local range.
_IPV6_METADATA = ipaddress.ip_address("fd00:ec2::254")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class HostPolicy:
    allowed: tuple[str, ...] = ()
    """The allowed host names, with `*` as a wildcard. If empty, all but link-local hosts are allowed."""

    def check(self, host: str) -> None:
        refuse_link_local(host)
        name = host.lower().rstrip(".")
        if self.allowed and not any(fnmatchcase(name, pattern.lower()) for pattern in self.allowed):
            raise BadInput(f'the host "{host}" is not among --allowed-hosts ({", ".join(self.allowed)})')


def refuse_link_local(host: str) -> None:
    address = _address(host)
    if address and (address.is_link_local or address == _IPV6_METADATA):
        raise BadInput(f'"{host}" is a link-local address, which is never contacted')


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> str | None:
    """Returns the URL of the proxy that a Go program would use for this URL, or None to connect directly.

    HTTPS_PROXY serves https and HTTP_PROXY serves http, and neither stands in for the other. Loopback and the
    entries of NO_PROXY are reached directly. No name is looked up.
    """

    def setting(name: str) -> str:
        return (environment.get(name.upper()) or environment.get(name.lower()) or "").strip()

    parts = urlsplit(url)
    if parts.scheme not in _DEFAULT_PORTS or not (proxy := setting(f"{parts.scheme}_proxy")):
        return None
    host, port = _punycode(parts.hostname or ""), str(parts.port or _DEFAULT_PORTS[parts.scheme])
    entries = setting("no_proxy").lower().split(",")
    if is_loopback(host) or any(_exempts(entry.strip(), host, port) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, host: str, port: str) -> bool:
    """Returns whether an entry of NO_PROXY covers the host. It is `*`, a network, an address or a domain."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        return False
    name, only_port = entry, ""
    if entry.count(":") == 1 or "]:" in entry:
        name, _, only_port = entry.rpartition(":")
        name = name.strip("[]")
    if not name or only_port not in ("", port):
        return False
    if address:
        with suppress(ValueError):
            return _address(str(ipaddress.ip_address(name))) == address
        return False
    # A leading dot, with or without a star, leaves out the domain itself.
    domain = _punycode(name.removeprefix("*.").removeprefix("."))
    return host.endswith(f".{domain}") or (host == domain and not name.startswith((".", "*.")))


def _punycode(name: str) -> str:
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return name


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        if ":" in host:
            address = ipaddress.IPv6Address(host.strip("[]"))
            return address.ipv4_mapped or address
        # Unlike ipaddress, this reads the octal, hex and short forms that resolvers accept.
        return ipaddress.IPv4Address(socket.inet_aton(host.rstrip(".")))
    except (OSError, ValueError):
        return None
