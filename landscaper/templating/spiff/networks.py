"""Spiff's arithmetic and functions on IP addresses and CIDR ranges."""

from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface, ip_network
from operator import index
from typing import Any


def _network(text: str) -> IPv4Network | IPv6Network:
    if "/" not in text:
        raise ValueError
    return ip_network(text, strict=False)


def _plus(text: str, offset: int) -> str:
    start = ip_interface(text)
    address = start.ip + index(offset)
    if "/" in text and address not in start.network:
        raise ValueError
    return f"{address}/{start.network.prefixlen}" if "/" in text else str(address)


def _minus(text: str, other: int | str) -> int | str:
    if isinstance(other, str):
        return int(ip_interface(text).ip) - int(ip_interface(other).ip)
    return _plus(text, -other)


def _shifted(text: str, times: int) -> str:
    network = _network(text)
    return f"{network.network_address + network.num_addresses * index(times)}/{network.prefixlen}"


def _first_subnet(text: str, count: int) -> str:
    if count < 1:
        raise ValueError
    return str(next(iter(_network(text).subnets((index(count) - 1).bit_length()))))


OPERATORS: dict[str, Callable[[str, Any], Any]] = {"+": _plus, "-": _minus, "*": _shifted, "/": _first_subnet}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min_ip": lambda cidr: str(_network(cidr).network_address),
    "max_ip": lambda cidr: str(_network(cidr).broadcast_address),
    "num_ip": lambda cidr: _network(cidr).num_addresses,
    "contains_ip": lambda cidr, address: ip_address(str.strip(address, "")) in _network(cidr),
}
