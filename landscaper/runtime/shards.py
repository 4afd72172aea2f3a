"""Splits the work among several processes by a hash of names, for `--shard I/N`."""

import re
from dataclasses import dataclass
from typing import Self

from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput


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
        return f"-{self.index}-of-{self.count}" * (self.count > 1)

    def has(self, name: str) -> bool:
        return self.count == 1 or int(digest(name, 8), 16) % self.count == self.index
