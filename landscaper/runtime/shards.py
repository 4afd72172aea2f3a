"""Splits the work among several processes by a hash of names, for `--shard I/N`, and says which overlap."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput

_LEASE_NAME = re.compile(r"landscaper-(?P<name>.+?)(-(?P<index>[0-9]+)-of-(?P<count>[0-9]+))?")


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses I/N. N/N means the same as 0/N, so shards may be numbered from 0 or from 1."""
        found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
        if not found or not int(found[1]) <= int(found[2]) > 0:
            raise BadInput(f'--shard takes I/N, such as 0/2 and 1/2, not "{text}"')
        return cls(int(found[1]) % int(found[2]), int(found[2]))

    @property
    def suffix(self) -> str:
        return f"-{self.index}-of-{self.count}" if self.count > 1 else ""

    def has(self, name: str) -> bool:
        return self.count == 1 or int(digest(name, 8), 16) % self.count == self.index

    def overlaps(self, other: Self) -> bool:
        return (self.index - other.index) % math.gcd(self.count, other.count) == 0


@dataclass(frozen=True)
class Share:
    """The objects that a process serves. Processes with equal shares are replicas, and have one Lease."""

    name: str
    shard: Shard
    namespaces: tuple[str, ...] = ()
    """If there are none, it serves all."""
    name_everywhere: str = ""
    """The `name` that it would have without `namespaces`."""

    @property
    def lease_name(self) -> str:
        return f"landscaper-{self.name}{self.shard.suffix}"

    @property
    def annotations(self) -> dict[str, str]:
        return {names.SERVES: " ".join((self.name_everywhere, *self.namespaces))} if self.namespaces else {}

    def overlaps(self, lease: Json) -> bool:
        """Whether the holder of this Lease would serve some of the same objects."""
        if not (found := _LEASE_NAME.fullmatch(lease["metadata"]["name"])):
            return False
        if not self.shard.overlaps(Shard(int(found["index"] or 0), int(found["count"] or 1))):
            return False
        serves = (lease["metadata"].get("annotations") or {}).get(names.SERVES, "")
        name, *namespaces = serves.split() or [found["name"]]
        are_apart = namespaces and self.namespaces and set(namespaces).isdisjoint(self.namespaces)
        return name in (self.name, self.name_everywhere) and not are_apart


def deployers_running_since(leases: Iterable[Json], now: datetime) -> dict[str, datetime | None]:
    """Works like `running_since`, by the deployers' identities."""
    found = running_since(leases, now)
    return {name.removeprefix("deployer-"): found[name] for name in found if name.startswith("deployer-")}


def running_since(leases: Iterable[Json], now: datetime) -> dict[str, datetime | None]:
    """Returns since when all shards of each process have been held, or None if one is not held."""
    shards: dict[tuple[str, int], list[Json]] = {}
    for lease in leases:
        found, spec = _LEASE_NAME.fullmatch(lease["metadata"]["name"]), lease.get("spec", {})
        if found and {"acquireTime", "renewTime"} <= spec.keys():
            shards.setdefault((found["name"], int(found["count"] or 1)), []).append(spec)
    since: dict[str, datetime | None] = {}
    # Leases remain from a time with another number of shards, so any complete set will do.
    for (identity, count), specs in shards.items():
        if sum(_is_held(spec, now) for spec in specs) == count:
            since[identity] = max(datetime.fromisoformat(spec["acquireTime"]) for spec in specs)
        since.setdefault(identity, None)
    return since


def _is_held(spec: Json, now: datetime) -> bool:
    # The holder's clock may differ from ours.
    patience = timedelta(seconds=2 * spec.get("leaseDurationSeconds", 0))
    return bool(spec.get("holderIdentity")) and now <= datetime.fromisoformat(spec["renewTime"]) + patience
