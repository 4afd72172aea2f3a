"""Decides which hosts a tenant may make a controller connect to."""

import ipaddress
import socket
from dataclasses import dataclass
from fnmatch import fnmatchcase

from landscaper.formats.errors import BadInput

# AWS serves instance metadata over IPv6 from outside the link-local range.
_IPV6_METADATA = ipaddress.ip_address("fd00:ec2::254")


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


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        if ":" in host:
            address = ipaddress.IPv6Address(host.strip("[]"))
            return address.ipv4_mapped or address
        # Unlike ipaddress, this reads the octal, hex and short forms that resolvers accept.
        return ipaddress.IPv4Address(socket.inet_aton(host.rstrip(".")))
    except (OSError, ValueError):
        return None
