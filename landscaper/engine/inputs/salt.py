"""Salts the digests that cover a secret. They stand in statuses and names, where they would confirm guesses.

An Installation or a Fleet gets its salt with its first secret, and each snapshot hands it on to the next.
"""

import secrets
from typing import NamedTuple

from landscaper.api.kinds.installation import Installation
from landscaper.base.digests import digest
from landscaper.engine.core.landscape import View
from landscaper.engine.inputs.snapshots import stored_snapshot


class Salt(NamedTuple):
    value: str = ""
    in_use: frozenset[str] = frozenset()
    """The digests that are stored already. One from before the salt must stay, or its subject would rerun."""

    def applied(self, plain: str) -> str:
        return digest([self.value, plain], len(plain)) if self.value and plain not in self.in_use else plain

    def or_new(self) -> "Salt":
        return self if self.value else self._replace(value=secrets.token_hex(16))


def salt_of(view: View, installation: Installation) -> Salt:
    status = installation.status
    in_use = {revision.content for revision in status.history}
    in_use.update(
        record.rpartition(" ")[2] for record in (status.installed.hooks if status.installed else ())
    )
    in_use.update([status.run.inputs, status.run.content] if status.run else [])
    in_use.update([status.rollback.inputs] if status.rollback else [])
    # A root that has just been renamed has no run yet.
    last = status.run or status.installed
    snapshot = stored_snapshot(view, installation, last.snapshot) if last else None
    in_use.update(item.digest for item in (snapshot.items_and_hooks if snapshot else ()))
    return Salt(snapshot.salt if snapshot else "", frozenset(in_use))
