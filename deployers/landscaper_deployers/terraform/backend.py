"""Stores state and lock in the layout of Terraform's `kubernetes` backend, so people can use them too.

The deployer holds the lock itself and keeps renewing it. Terraform never renews its own lock, so nobody could
tell a crashed run from a slow one.
"""

import gzip
import hashlib
import json
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from landscaper.sdk import Job

T = TypeVar("T")

_LOCK_INFO = "app.terraform.io/lock-info"


class Backend:
    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        # The suffix is a label value too, and Terraform reserves suffixes that end in a dash and a number.
        self.suffix = f"{job.name[:50].rstrip('-.')}-s{hashlib.sha256(job.name.encode()).hexdigest()[:8]}"
        self.secret = f"tfstate-default-{self.suffix}"
        self._lease = f"lock-{self.secret}"

    async def prepare(self) -> None:
        """Creates an empty state if there is none. Otherwise `init` would need the lock to create one."""
        empty = {"version": 4, "serial": 0, "lineage": str(uuid.uuid4()), "outputs": {}, "resources": []}
        labels = {
            "app.kubernetes.io/managed-by": "terraform",
            "tfstate": "true",
            "tfstateSecretSuffix": self.suffix,
            "tfstateWorkspace": "default",
        }
        await self._job.management.keep_secret(
            self.secret, {"tfstate": gzip.compress(json.dumps(empty).encode())}, labels
        )

    async def settings(self, home: Path) -> dict[str, Any]:
        kubeconfig = home / "backend.kubeconfig"
        kubeconfig.write_text(json.dumps(await self._job.management.kubeconfig()))
        given = {
            "secret_suffix": self.suffix,
            "namespace": self._job.namespace,
            "config_path": str(kubeconfig),
        }
        return {"terraform": {"backend": {"kubernetes": given}}}

    async def is_empty(self) -> bool:
        keys = await self._job.management.read_secret(self.secret)
        with suppress(OSError, EOFError, KeyError, ValueError):
            return not keys or not json.loads(gzip.decompress(keys["tfstate"]))["resources"]
        return False

    async def locked(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        def annotations(holder: str) -> dict[str, str]:
            info = {
                "ID": holder,
                "Operation": "OperationTypeApply",
                "Who": holder,
                "Created": datetime.now(UTC).isoformat(),
            }
            return {_LOCK_INFO: json.dumps(info)}

        def waiting(lease: dict[str, Any]) -> None:
            holder = lease["spec"]["holderIdentity"]
            with suppress(KeyError, TypeError, ValueError):
                holder = f"{json.loads(lease['metadata']['annotations'][_LOCK_INFO])['Who']} (ID {holder})"
            self._job.progress(
                f'the state is locked by {holder}; if that run is dead, delete the Lease "{self._lease}"'
            )

        return await self._job.management.with_lease(self._lease, annotations, waiting, work)

    async def discard(self) -> None:
        await self._job.management.discard_secret(self.secret)
        await self._job.management.discard_lease(self._lease)


class CopiedBackend(Backend):
    """A local copy of the state for previews, which must neither wait for the lock nor hold up a job."""

    async def prepare(self) -> None:
        pass

    async def settings(self, home: Path) -> dict[str, Any]:
        if keys := await self._job.management.read_secret(self.secret):
            (home / "copy.tfstate").write_bytes(gzip.decompress(keys["tfstate"]))
        return {"terraform": {"backend": {"local": {"path": str(home / "copy.tfstate")}}}}

    async def locked(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await work()
