"""Delays a root's pruning and uninstall while another root may be about to take its objects over.

A root waits for a root that was refused one of the objects that it now gives up. It also waits for a change
of another root, on the same cluster, that no job has got to yet:

- as long as that root is at work and may want any object, which ends by itself;
- if that root needs a person, only if its change names one of the objects that are about to go.

A root whose pruning waits still succeeds and publishes its exports, because the other root may need them.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import STATE_KEY, DeployItem, state_secret
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source, short_commit
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import annotating, command
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.facets import is_uninstalling
from landscaper.engine.core.index import ROOT_GROUPS
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, View
from landscaper.engine.core.outcomes import Outcome, outcome_of
from landscaper.engine.core.ownership import applier_of, is_dropped, takers, tries_again
from landscaper.engine.core.writes import Decision
from landscaper.engine.inputs.snapshots import last_snapshot
from landscaper.engine.installation.pending import (
    Pending,
    items_below,
    pending_of_fleet,
    pending_of_root,
    targets_of,
)
from landscaper.formats.compression import unpacked

_OUR_ROOTS = tuple(model.kind.name for model in TOP_LEVEL_KINDS)


def delay_pruning(view: View, root: Installation, now: datetime, decision: Decision) -> Outcome | None:
    """Returns the outcome of a root that has succeeded but must not prune yet, or None if it may prune.

    Its cause has `waiting_for` if the wait needs a person, or has needed one.
    """
    if root.flag(names.IGNORE_OTHER_ROOTS):
        return None
    if (until := _applying_until(view, root.key.namespace)) and now < until:
        decision.requeue_by(until)
        detail = f"pruning waits for a `landscaper apply` to finish, at most until {until:%H:%M:%S %Z}"
        return outcome_of(root, Phase.SUCCEEDED, Reason.SUCCEEDED, detail)
    return _Giver(view, root).wait(Phase.SUCCEEDED, Reason.SUCCEEDED, "pruning")


def delay_uninstall(view: View, root: Installation) -> Outcome | None:
    """Returns the outcome of a deleted root that must not uninstall yet, or None if it may."""
    skipping = names.IGNORE_OTHER_ROOTS, names.DELETE_IGNORE_SUCCESSORS, names.DELETE_WITHOUT_UNINSTALL
    if root.parent or not root.status.run or is_uninstalling(root) or any(map(root.flag, skipping)):
        return None
    return _Giver(view, root).wait(Phase.INIT_DELETE, Reason.WAITING, "deletion")


def _applying_until(view: View, namespace: str) -> datetime | None:
    marker = view.get(ConfigMap, Key(namespace, names.APPLY_MARKER))
    with suppress(ValueError):
        until = datetime.fromisoformat(marker.metadata.annotations.get(names.EXPIRES, "") if marker else "")
        return until if until.tzinfo else None
    return None


@dataclass
class _Giver:
    view: View
    root: Installation

    def wait(self, phase: str, reason: str, what: str) -> Outcome | None:
        if not (found := next(self._receivers(), None)):
            return None
        root, (other, at_work, why) = self.root, found
        name = graph.path_from(root.key.namespace, other) if isinstance(other, Installation) else other.name
        why_other = command(other.key.namespace, "explain", other.name)
        ignore = annotating(root.key.namespace, "installation", root.name, names.IGNORE_OTHER_ROOTS)
        action = f"To see what that waits for, run: {why_other}\nTo go on without it: {ignore}"
        waiting_for = name if not at_work or name == root.status.prune_waits_for else ""
        detail = f"{what} waits for {name} to deploy its latest change, which {why}"
        return outcome_of(root, phase, reason, detail, waiting_for=waiting_for, next_action=action)

    def _receivers(self) -> Iterator[tuple[Installation | Fleet, bool, str]]:
        """Yields those to wait for, each with whether it is at work and with the reason."""
        for other in self._refused():
            pending = self.view.memoized(pending_of_root, other.key)
            yield other, not pending or pending.at_work, "was refused one of its objects"
        for pending, shares_cluster in self._others():
            if why := self._why_to_wait(pending, shares_cluster):
                yield pending.owner, pending.at_work, why

    def _refused(self) -> Iterator[Installation]:
        """Yields the roots of the namespace that were refused an object, and may get it now."""
        view, namespace = self.view, self.root.key.namespace
        for item, is_whole in self._removals:
            for key, kept in takers(view, item):
                taker = view.get(DeployItem, key) if kept and key.namespace == namespace else None
                if not taker or taker.deleting or not (is_whole or tries_again(view, taker)):
                    continue
                if owner := view.get(Installation, Key(namespace, taker.installation or "")):
                    other = controls_of(view, owner).lineage[-1]
                    if other.key != self.root.key and not other.deleting:
                        yield other

    def _why_to_wait(self, pending: Pending, shares_cluster: bool) -> str:
        if not (shares_cluster or pending.at_work) or not self._going:
            return ""
        if pending.may_want_anything and (pending.at_work or self._changed_with(pending.owner)):
            return "may take objects over"
        for kind, key in self._going:
            # A root often has the name of what it deploys.
            if kind not in _OUR_ROOTS and pending.spells_out(key):
                return f"may take over the {kind} {key}"
        return ""

    def _changed_with(self, other: Installation | Fleet) -> bool:
        """Whether one commit may have changed both, so that files may have moved between them."""
        status, snapshot = self.root.status, last_snapshot(self.view, self.root)
        if self.root.deleting or not snapshot or not isinstance(other, Installation):
            return False
        is_awaited = other.name == status.prune_waits_for
        latest = {pin.revision for pin in snapshot.sources.values()}
        if (
            _commits(other.status.history[-1:])
            & _commits(status.history if is_awaited else status.history[-2:]) - latest
        ):
            return True
        ours = {short_commit(files.pin.revision) for files in self.root.followed_files}
        theirs = _undeployed_commits(self.view, other)
        return bool(theirs if is_awaited else ours & theirs)

    def _others(self) -> Iterator[tuple[Pending, bool]]:
        """Yields the pending changes that may reach this root's clusters, and whether they are known to.

        A caller that stops early has not read the later ones, so their changes do not requeue it.
        """
        view, namespace = self.view, self.root.key.namespace
        for group in range(ROOT_GROUPS):
            if view.has(Installation, "roots", namespace, group):
                for pending in view.memoized(_pending_roots, (namespace, group)):
                    yield from self._if_near(pending)
        for key in sorted(targets_of(self.root)):
            yield from ((pending, True) for pending in self._pending_fleets(key))
        if applier := applier_of(self.root):
            yield from self._applied_with_it(applier)

    def _applied_with_it(self, applier: Key) -> Iterator[tuple[Pending, bool]]:
        """One commit may write roots into several namespaces, and its job may not have written all yet."""
        view = self.view
        item = view.get(DeployItem, applier)
        owner = Key(applier.namespace, item.installation) if item and item.installation else None
        if owner and (pending := view.memoized(pending_of_root, owner)):
            yield pending, False
        for other in view.find_by_spec("applied by", str(applier)):
            is_elsewhere = other.key.namespace != self.root.key.namespace
            if is_elsewhere and (pending := view.memoized(pending_of_root, other.key)):
                yield from self._if_near(pending)

    def _if_near(self, pending: Pending) -> Iterator[tuple[Pending, bool]]:
        other = pending.owner
        assert isinstance(other, Installation)
        if other.key == self.root.key:
            return
        targets, ours, theirs = targets_of(other), self._clusters, _clusters_of(self.view, other)
        is_on_ours = (
            self.view.has(DeployItem, "cluster", *target, uid) for target in targets for uid in ours
        )
        if targets & targets_of(self.root) or ours & theirs or any(is_on_ours):
            yield pending, True
        elif not (ours and theirs):
            yield pending, False

    def _pending_fleets(self, key: Key) -> Iterator[Pending]:
        """A label may move a Target from one Fleet to another, which then has to make its member first."""
        own_fleet = self.root.metadata.labels.get(names.FLEET)
        fleets = [each for each in self.view.find(Fleet, "in", key.namespace) if each.name != own_fleet]
        if not fleets or not (target := self.view.get(Target, key)):
            return
        is_leaving = bool(own_fleet) and self.root.deleting
        for fleet in fleets:
            if pending := pending_of_fleet(self.view, fleet, target, waits_at_gates=is_leaving):
                yield pending

    @cached_property
    def _clusters(self) -> set[str]:
        return _clusters_of(self.view, self.root)

    @cached_property
    def _removals(self) -> list[tuple[DeployItem, bool]]:
        """The items that are about to delete objects, each with whether it goes as a whole."""
        found = (
            (item, self.root.deleting or is_dropped(item, controls_of(self.view, owner).lineage))
            for owner, item in items_below(self.view, self.root)
        )
        return [(item, is_whole) for item, is_whole in found if is_whole or item.status.pending_prune]

    @cached_property
    def _going(self) -> list[tuple[str, Key]]:
        """The kind and key of each object that the root is about to delete."""
        going = []
        for item, is_whole in self._removals:
            content = self.view.content(Secret, state_secret(item.key))
            going += [
                (entry["kind"], Key(entry.get("namespace", ""), entry["name"]))
                for entry in (content.parsed(_entries) if content else ())
                if not entry.get("keep") and (is_whole or entry.get("dropped"))
            ]
        return going


def _pending_roots(view: View, group: tuple[str, int]) -> list[Pending]:
    # The last root tends to finish last, so waiting for it first causes the fewest status writes.
    keys = sorted((each.key for each in view.find_by_spec("roots", *group)), reverse=True)
    return [pending for key in keys if (pending := view.memoized(pending_of_root, key))]


def _commits(revisions: Iterable[Revision]) -> set[str]:
    return {commit for each in revisions for commit in each.sources.values() or [each.commit] if commit}


def _undeployed_commits(view: View, root: Installation) -> set[str]:
    """Returns the commits of the root's unfinished run, and those that have changed its files since."""
    status, commits = root.status, set[str]()
    has_failed = status.rollback or (status.run and not status.run.parts)
    for files in root.followed_files:
        source = view.get(Source, Key(root.key.namespace, files.name))
        if source and (commit := source.status.changed.get(files.id)):
            commits.add(commit)
        elif has_failed and files not in (status.history[-1].files if status.history else ()):
            commits.add(short_commit(files.pin.revision))
    return commits


def _clusters_of(view: View, root: Installation) -> set[str]:
    inventories = (item.status.inventory for _, item in items_below(view, root))
    return {each.cluster for each in inventories if each and each.cluster}


def _entries(keys: Mapping[str, bytes]) -> list[Json]:
    """Returns the entries of an inventory, and none for any other state of a deployer."""
    with suppress(KeyError, TypeError, ValueError):
        return [entry for entry in unpacked(keys[STATE_KEY])["entries"] if {"kind", "name"} <= set(entry)]
    return []
