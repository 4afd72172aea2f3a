"""Runs one task for each TargetSync, which watches the selected Secrets and writes a Target for each."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from datetime import datetime, timedelta
from typing import Any

import structlog

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.controllers import renewals
from landscaper.controllers.kubeconfigs import SHOOT
from landscaper.engine import targetsync
from landscaper.engine.core.landscape import Landscape
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, OverLimit, describe_bug, listed_briefly
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, NotFound
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop, until_first
from landscaper.runtime.workers import Workers
from landscaper.runtime.workqueue import WorkQueue
from landscaper.sdk.targets import Clusters, target_from

log = structlog.get_logger()

_MANAGER = "landscaper-targetsync"
_RENEWAL_RETRY = timedelta(minutes=1)
_ERRORS_SHOWN = 5


class TargetSyncController:
    def __init__(self, client: Client, hosts: HostPolicy, landscape: Landscape, workers: Workers) -> None:
        self._workers = workers
        self._client = client
        self._clusters = Clusters(client, hosts)
        self._landscape = landscape
        self._queue: WorkQueue[Key] = WorkQueue(self._reconcile, "targetsyncs", lambda key: key.namespace)
        self._running: dict[Key, tuple[object, _Syncer, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        try:
            await self._queue.run(4)
        finally:
            await stop(task for _, _, task in self._running.values())
            await self._clusters.close()

    def observe(self, model: type[Resource], key: Key, exists: bool) -> None:
        if model is TargetSync:
            self._queue.add(key)
        elif model in (Secret, Target) or (model is DeployItem and not exists):
            for sync in self._landscape.stores[TargetSync].lookup(("in", key.namespace)):
                self._queue.add(sync.key)

    async def _reconcile(self, key: Key) -> None:
        """Starts, restarts or stops the task of a TargetSync to match its spec and its Secret."""
        stores = self._landscape.stores
        sync: TargetSync | None = stores[TargetSync].objects.get(key)
        reference = sync.spec.secret_ref if sync else None
        secret = stores[Secret].objects.get(Key(key.namespace, reference.name)) if reference else None
        version = sync and (
            sync.metadata.uid,
            sync.metadata.generation,
            secret and secret.metadata.resource_version,
        )
        if sync and sync.flag(names.PAUSED):
            sync = version = None
        if key in self._running and self._running[key][0] != version:
            await stop([self._running.pop(key)[2]])
        if sync and key not in self._running:
            syncer = _Syncer(self._client, self._clusters, self._landscape, self._workers, sync)
            self._running[key] = version, syncer, asyncio.create_task(syncer.run())
        if sync:
            self._running[key][1].changed.set()


class _Syncer:
    def __init__(
        self, client: Client, clusters: Clusters, landscape: Landscape, workers: Workers, sync: TargetSync
    ) -> None:
        self.changed = asyncio.Event()
        self._client = client
        self._clusters = clusters
        self._stores = landscape.stores
        self._workers = workers
        self._sync = sync
        self._secrets: dict[Key, Json] = {}
        self._name_matches: dict[str, bool] = {}
        self._cluster_labels: dict[str, Json] = {}
        self._written: dict[tuple[str, Key], tuple[str, int]] = {}
        self._due: dict[str, datetime] = {}
        """When to renew the kubeconfig of each Shoot, and under "" the token."""
        self._renewal_errors: dict[str, str] = {}
        self._rotated = sync.status.last_token_rotation_time

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                return await (self._finalize() if self._sync.deleting else self._watch())
            except (ApiError, BadInput) as error:
                with suppress(ApiError):
                    await self._report(self._sync.status.targets, [str(error)])
                if isinstance(error, BadInput):
                    # An edit to the TargetSync or to its Secret starts a new task.
                    return None
            except Exception as error:
                log.exception("unexpected error", targetsync=str(self._sync.key))
                with suppress(ApiError):
                    await self._report(
                        self._sync.status.targets, [describe_bug(error)], Reason.INTERNAL_ERROR
                    )
            failures += 1
            await asyncio.sleep(backoff(failures))

    async def _finalize(self) -> None:
        await self._remove_all_but(set())
        await self._set_finalizer(False)

    async def _watch(self) -> None:
        sync, reference = self._sync, self._sync.spec.secret_ref
        targetsync.check_spec(sync)
        await self._matching_names([])
        await self._set_finalizer(True)
        async with AsyncExitStack() as cleanup:
            source, namespace = self._client, sync.spec.source_namespace or sync.key.namespace
            if reference:
                described = Target.model_validate(targetsync.target_of(sync, sync.name, reference, {}))
                source = await cleanup.enter_async_context(
                    self._clusters.connected(await target_from(source, described))
                )
            self._secrets, self._cluster_labels = {}, {}
            of_shoots = bool(sync.spec.shoot_name_expression)
            selected = SHOOT if of_shoots else Secret.kind
            informers = [
                Informer(
                    source, selected, self._observe_secret, namespace, {}, of_shoots, is_fatal=_is_persistent
                )
            ]
            if sync.spec.copy_labels and (
                kind := await source.served_kind("cluster.x-k8s.io/v1beta2", "Cluster")
            ):
                informers.append(
                    Informer(
                        source, kind, self._observe_cluster, namespace, {}, True, is_fatal=_is_persistent
                    )
                )
            watching: list[Coroutine[Any, Any, None]] = [each.run() for each in informers]
            await until_first(self._sync_on_change(source, informers), *watching)

    def _observe_secret(self, key: Key, secret: Json | None) -> None:
        if secret and (self._sync.spec.shoot_name_expression or targetsync.selects(self._sync, secret)):
            self._secrets[key] = secret
        else:
            self._secrets.pop(key, None)
        self.changed.set()

    def _observe_cluster(self, key: Key, cluster: Json | None) -> None:
        # The labels of a deleted Cluster are kept. Otherwise its Target would move to another wave of its
        # Fleet just before it is deleted too.
        if cluster:
            self._cluster_labels[key.name] = cluster["metadata"].get("labels") or {}
            self.changed.set()

    async def _sync_on_change(self, source: Client, informers: list[Informer]) -> None:
        await asyncio.gather(*(each.synced.wait() for each in informers))
        while True:
            self.changed.clear()
            selected = await self._selected()
            wanted = list(targetsync.wanted_objects(self._sync, selected, self._cluster_labels))
            taken = list(dict.fromkeys(key_of(obj).name for obj in wanted if self._is_taken(obj)))
            without_secret = await self._renew(
                source, [each for each in selected if key_of(each).name not in taken]
            )
            for obj in wanted:
                if key_of(obj).name not in (*taken, *without_secret):
                    await self._write(obj)
            await self._remove_all_but({key_of(obj).name for obj in wanted})
            count = len({key_of(obj) for obj in wanted}) - len(taken) - len(without_secret)
            errors = [f"other objects have these names: {listed_briefly(taken)}"] * bool(taken)
            await self._report(count, [*errors, *list(self._renewal_errors.values())[:_ERRORS_SHOWN]])
            due = min(self._due.values(), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(max((due - utc_now()).total_seconds(), 1) if due else None):
                    await self.changed.wait()

    async def _renew(self, source: Client, selected: list[Json]) -> list[str]:
        """Renews what is due. Returns the Shoots that have no kubeconfig yet; they do not hold up others."""
        sync, secrets = self._sync, self._stores[Secret].objects
        shoots = [key_of(each).name for each in selected] if sync.spec.shoot_name_expression else []
        known, errors = self._due, self._renewal_errors
        self._due, self._renewal_errors = {}, {}
        for name in [""] * targetsync.rotates_token(sync) + shoots:
            stored = secrets.get(Key(sync.key.namespace, name))
            due = renewals.renewal_time(stored.metadata.annotations if stored else {})
            # The cache may not show the last renewal yet, and a failed one waits for its retry.
            if name in known and (stored or not name or name in errors):
                due = max(due, known[name])
            try:
                self._due[name] = due if utc_now() < due else await self._renewed(source, name)
                if self._due[name] == due and name in errors:
                    self._renewal_errors[name] = errors[name]
            except (ApiError, BadInput) as error:
                self._due[name] = utc_now() + _RENEWAL_RETRY
                self._renewal_errors[name] = f"{f'Shoot {name}' if name else 'tokenRotation'}: {error}"
        return [
            each
            for each in shoots
            if each in self._renewal_errors and Key(sync.key.namespace, each) not in secrets
        ]

    async def _renewed(self, source: Client, shoot: str) -> datetime:
        if shoot:
            secret = await renewals.shoot_secret(source, self._sync, shoot)
            await self._write(secret)
            return renewals.renewal_time(secret["metadata"]["annotations"])
        assert self._sync.spec.secret_ref
        key = Key(self._sync.key.namespace, self._sync.spec.secret_ref.name)
        self._rotated, due = await renewals.rotate_token(self._client, source, key)
        return due

    async def _selected(self) -> list[Json]:
        """Returns the observed Secrets whose names match. Each name is checked once."""
        secrets, known = {key.name: secret for key, secret in self._secrets.items()}, self._name_matches
        fresh = [name for name in secrets if name not in known]
        matching = await self._matching_names(fresh) if fresh else set()
        self._name_matches = {name: known.get(name, name in matching) for name in secrets}
        return [secret for name, secret in secrets.items() if self._name_matches[name]]

    async def _matching_names(self, candidates: list[str]) -> set[str]:
        pattern = self._sync.spec.secret_name_expression or self._sync.spec.shoot_name_expression
        if pattern in ("", "*"):
            return set(candidates)
        found: set[str] | BadInput = await self._workers.call(
            targetsync.matching_names, (pattern, candidates)
        )
        if isinstance(found, OverLimit):
            raise BadInput("the name expression takes too long to match; write a simpler one")
        if isinstance(found, BadInput):
            raise found
        return found

    def _is_taken(self, obj: Json) -> bool:
        """Whether an unrelated object has the name of this one, or of the Secret for this Shoot."""
        models = (Secret, Target) if self._sync.spec.shoot_name_expression else (_model_of(obj),)
        found = (self._stores[model].objects.get(key_of(obj)) for model in models)
        return any(each and not targetsync.owns(self._sync, each) for each in found)

    async def _write(self, obj: Json) -> None:
        """Applies the object if it has changed."""
        model, key = _model_of(obj), key_of(obj)
        present: Resource | None = self._stores[model].objects.get(key)
        content, version = self._written.get((obj["kind"], key), ("", 0))
        if content != digest(obj) or not present or int(present.metadata.resource_version) > version:
            stored = await self._client.apply(model.kind, obj, _MANAGER)
            self._written[obj["kind"], key] = digest(obj), int(stored["metadata"]["resourceVersion"])

    async def _remove_all_but(self, kept: set[str]) -> None:
        """Deletes the Targets and Secrets of this TargetSync whose names are not in `kept`.

        A Target stays while items need it to uninstall. It loses its labels, and so leaves its Fleets.
        """
        sync, entry = self._sync, (names.TARGET_SYNC, *self._sync.key)
        for target in self._stores[Target].lookup(entry):
            if target.name in kept:
                continue
            if ("target", *target.key) in self._stores[DeployItem] and target.spec.secret_ref:
                await self._write(targetsync.target_of(sync, target.name, target.spec.secret_ref, {}))
                kept = kept | {target.name}
            else:
                await self._client.delete(Target.kind, target.key, target.metadata.uid)
        for secret in self._stores[Secret].lookup(entry):
            if secret.name not in kept:
                await self._client.delete(Secret.kind, secret.key, secret.metadata.uid)

    async def _set_finalizer(self, present: bool) -> None:
        latest: TargetSync = self._stores[TargetSync].objects.get(self._sync.key, self._sync)
        if present != (names.FINALIZER in latest.metadata.finalizers):
            finalizers = [each for each in latest.metadata.finalizers if each != names.FINALIZER] + [
                names.FINALIZER
            ] * present
            patch = {
                "metadata": {"resourceVersion": latest.metadata.resource_version, "finalizers": finalizers}
            }
            with suppress(NotFound):
                await self._client.patch(TargetSync.kind, latest.key, patch)

    async def _report(self, count: int, errors: list[str], failure: Reason = Reason.SYNC_FAILED) -> None:
        sync = self._sync
        phase, reason = (Phase.FAILED, failure) if errors else (Phase.SUCCEEDED, Reason.SUCCEEDED)
        status = sync.status.with_condition(
            phase, reason, "; ".join(errors), sync.metadata.generation, utc_now()
        )
        status = status.replace(
            targets=count, last_errors=tuple(errors), last_token_rotation_time=self._rotated
        )
        if status != sync.status:
            replacement = [{"op": "add", "path": "/status", "value": status.to_json()}]
            await self._client.patch(TargetSync.kind, sync.key, replacement, "status")
            self._sync = sync.replace(status=status)


def _model_of(obj: Json) -> type[Resource]:
    return Secret if obj["kind"] == Secret.kind.name else Target


def _is_persistent(error: ApiError, failures: int) -> bool:
    return failures > 1
