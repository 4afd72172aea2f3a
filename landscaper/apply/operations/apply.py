"""Applies an item's objects with server-side apply, stage by stage."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from landscaper.api import names
from landscaper.api.builtin import CRD
from landscaper.api.meta.base import Json
from landscaper.apply.model import fields
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.options import ApplyOptions
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.recreate import guard_recreate, raise_if_kept, raise_unless_recreatable
from landscaper.apply.operations.scale_down import guard_scale_down, may_delete_claims
from landscaper.apply.operations.untracked import note_sharing
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.apply.wait.watch import Located, wait_until_gone
from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound
from landscaper.runtime.backoff import backoff
from landscaper.runtime.tasks import each

_RETRY_SECONDS = 5


class OwnershipConflict(BadInput):
    """Another DeployItem manages the object, and still wants it."""


@dataclass(frozen=True)
class Applier:
    context: Context
    options: ApplyOptions

    async def apply(self, objects: list[Desired]) -> dict[Located, Json]:
        """Applies the objects and returns them as stored.

        An object with `policy: fallback` that another item manages is left out.
        """
        applied: dict[Located, Json] = {}
        for _, members in groupby(sorted(objects, key=lambda one: one.stage), lambda one: one.stage):
            stage = list(members)
            results = await each(self._apply_with_retries, stage)
            done = {(one.kind, one.key): live for one, live in zip(stage, results, strict=True) if live}
            definitions = {place: live for place, live in done.items() if place[0] == CRD}
            await wait_until_ready(self.context.client, definitions, self.context.progress)
            applied |= done
        return applied

    async def patch_afterwards(self, objects: list[Desired]) -> None:
        for desired in objects:
            if patch := desired.manifest.patch_after_deployment:
                await self._patch(desired, patch)

    async def _apply_with_retries(self, desired: Desired) -> Json | None:
        """Applies one object, and retries for a few seconds.

        No event tells when a changed CRD takes effect, or when an object's previous item gives it up.
        """
        deadline, failures = time.monotonic() + _RETRY_SECONDS, 0
        while True:
            try:
                return await self._apply_one(desired)
            except (ApiError, OwnershipConflict) as error:
                schema_lags = desired.defined_alongside and isinstance(error, Invalid | NotFound)
                if time.monotonic() > deadline or not (
                    schema_lags or isinstance(error, OwnershipConflict | Conflict)
                ):
                    message = f"{desired.entry.identity}: {error}"
                    if isinstance(error, ApiError):
                        raise error.with_message(message) from None
                    raise OwnershipConflict(message) from None
            failures += 1
            await asyncio.sleep(backoff(failures, longest=1))

    async def _apply_one(self, desired: Desired) -> Json | None:
        client, manifest, owner = self.context.client, desired.manifest, self.context.owner
        merges = self.options.merges
        must_read_first = (
            manifest.annotate_before_create or self.options.ignore_fields or may_delete_claims(desired)
        )
        if not (merges or manifest.policy == "immutable" or must_read_first):
            # Without force, the API server refuses if another item's mark is on it: one request, no race.
            with suppress(Conflict):
                return await self._update_or_recreate(
                    desired, lambda: self._replace(desired, desired.body, force=False)
                )
        live = await client.get(desired.kind, desired.key)
        if not live:
            return await self.create(desired)
        if (
            (other := Owner.of(live))
            and other != owner
            and await self.context.is_claimed(other, desired.entry.identity)
        ):
            if manifest.policy == "fallback":
                await note_sharing(self.context, desired.kind, live)
                return None
            raise OwnershipConflict(
                f"the DeployItem {other.item} manages it too; remove it from one of the two, "
                "or give one of them `policy: fallback`"
            )
        await guard_scale_down(self.context, self.options, desired, live)
        # The resource version makes the write fail if another item has taken the object since it was read.
        precondition = {"resourceVersion": live["metadata"]["resourceVersion"]} if other != owner else {}
        mark = {"metadata": owner.marked(precondition)}
        if manifest.policy == "immutable":
            return live if other == owner else await self._patch(desired, mark)
        if self.options.update_strategy == "merge":
            await self._patch(desired, mark)
            return await self._patch(desired, fields.missing_from(live, desired.body))
        body = fields.without_ignored_fields(desired.body, live, self.options.ignore_fields)
        body = body | {"metadata": body["metadata"] | precondition}
        if merges:
            return await self._update_or_recreate(desired, lambda: self._patch(desired, body))
        return await self._update_or_recreate(desired, lambda: self._replace(desired, body, force=True))

    async def create(self, desired: Desired) -> Json:
        client, manager = self.context.client, self.context.owner.manager
        if extra := desired.manifest.annotate_before_create:
            # These annotations get a field manager of their own, or the next apply would remove them.
            metadata = desired.body["metadata"]
            first = desired.body | {"metadata": metadata | {"annotations": metadata["annotations"] | extra}}
            await client.apply(desired.kind, first, manager, force=False)
            identity = {name: desired.body[name] for name in ("apiVersion", "kind")}
            kept = identity | {"metadata": desired.key._asdict() | {"annotations": extra}}
            return await client.apply(desired.kind, kept, f"{names.GROUP}/on-create")
        return await client.apply(desired.kind, desired.body, manager, force=False)

    async def _replace(self, desired: Desired, body: Json, force: bool) -> Json:
        """Applies `body`, and removes the fields that kubectl, Helm or an earlier item had set."""
        client, manager = self.context.client, self.context.owner.manager
        live = await client.apply(desired.kind, body, manager, force)
        if (managed := fields.adopt_managed_fields(live, manager)) is None:
            return live
        version = live["metadata"]["resourceVersion"]
        await self._patch(desired, {"metadata": {"resourceVersion": version, "managedFields": managed}})
        metadata = {name: value for name, value in body["metadata"].items() if name != "resourceVersion"}
        return await client.apply(desired.kind, body | {"metadata": metadata}, manager, force=False)

    async def _patch(self, desired: Desired, patch: Json) -> Json:
        return await self.context.client.patch(
            desired.kind, desired.key, patch, manager=self.context.owner.manager
        )

    async def _update_or_recreate(self, desired: Desired, update: Callable[[], Awaitable[Json]]) -> Json:
        client = self.context.client
        try:
            return await update()
        except Invalid as error:
            await raise_unless_recreatable(client, self.options, desired, error)
            refusal = error
        if live := await client.get(desired.kind, desired.key):
            await guard_recreate(self.context, desired, live, refusal)
        # Somebody may have marked the object during the wait for approval.
        if live := await client.get(desired.kind, desired.key):
            await raise_if_kept(self.context, desired, live, refusal)
            uid = live["metadata"]["uid"]
            await client.delete(desired.kind, desired.key, uid)
            await wait_until_gone(client, {(desired.kind, desired.key): uid}, self.context.progress)
        return await self.create(desired)
