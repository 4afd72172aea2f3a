"""The reconcile loop and the status writes of the small controllers.

A small controller looks after one kind, which a `TypedInformer` keeps in a `Store`. It supplies a function
that reconciles one object, and adds the keys of the objects that a change concerns to its `ReconcileLoop`.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from landscaper.api.meta.base import Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, ReadyStatus
from landscaper.api.meta.store import Store
from landscaper.base.errors import describe_bug
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import Retry, WorkQueue

R = TypeVar("R", bound=Resource)
S = TypeVar("S", bound=ReadyStatus)


def with_result(resource: Resource, status: S, reason: str = Reason.SUCCEEDED, message: str = "") -> S:
    """Returns the status with the phase and conditions of a reconcile. Any other reason is a failure."""
    phase = Phase.SUCCEEDED if reason == Reason.SUCCEEDED else Phase.FAILED
    return status.with_condition(phase, reason, message, resource.metadata.generation, utc_now())


class StatusWriter:
    """Writes a status only if it has changed, and puts the result into the cache at once."""

    def __init__(self, client: Client, informer: Informer, store: Store[Any]) -> None:
        self._client = client
        self._informer = informer
        self._store = store

    async def write(self, resource: Any, status: ReadyStatus) -> str:
        """Returns the object's resource version. Raises Conflict if `resource` is not the newest state."""
        version: str = resource.metadata.resource_version
        if status != resource.status:
            written = await self._client.set_status(resource.kind, resource.key, version, status.to_json())
            self._informer.wrote(written)
            version = written["metadata"]["resourceVersion"]
        return version

    async def update(self, key: Key, status_of: Callable[[Any], ReadyStatus]) -> None:
        """Writes the status that `status_of` gives for the newest state of the object, if it still exists."""
        with suppress(NotFound):
            while resource := self._store.objects.get(key):
                try:
                    await self.write(resource, status_of(resource))
                    return
                except Conflict:
                    await self._informer.refresh(key)


class ReconcileLoop(WorkQueue[Key], Generic[R]):
    """Reconciles the cached object of each queued key. Each namespace has workers of its own."""

    def __init__(
        self,
        name: str,
        store: Store[R],
        reconcile: Callable[[R], Awaitable[float | None]],
        status: StatusWriter | None = None,
    ) -> None:
        """`reconcile` returns the seconds until it is due again, or None. If it raises, it is retried.

        With `status`, a bug marks the object as failed.
        """
        super().__init__(self._reconcile_key, name, lambda key: key.namespace)
        self._store = store
        self._reconcile = reconcile
        self._status = status

    async def _reconcile_key(self, key: Key) -> float | None:
        if not (resource := self._store.objects.get(key)):
            return None
        try:
            return await self._reconcile(resource)
        except (ApiError, Retry):
            raise
        except Exception as error:
            await self._report_bug(resource, describe_bug(error))
            raise  # The queue logs the traceback and backs off.

    async def _report_bug(self, resource: R, problem: str) -> None:
        if self._status:
            with suppress(ApiError):
                await self._status.update(
                    resource.key,
                    lambda newest: with_result(resource, newest.status, Reason.INTERNAL_ERROR, problem),
                )
