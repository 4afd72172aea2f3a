"""Delays a root's pruning and uninstall while another root may be about to take its objects over.

Which objects a root wants is known only once its deployers have run. So a root waits for each root that
imports one of its Targets, has changed at about the same time, and has not deployed that change yet. A root
that has been broken for longer holds nobody up.

A root whose pruning waits still succeeds and publishes its exports, because the other root may need them.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product

from landscaper.api import names
from landscaper.api.builtin import ConfigMap
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.engine.core.landscape import ROOT_GROUPS, View, is_uninstalling
from landscaper.engine.core.outcomes import Outcome, Waiting, outcome_of
from landscaper.engine.core.slots import exported_slots, imported_slots
from landscaper.engine.core.writes import Decision
from landscaper.engine.inputs.sources import sources_changed
from landscaper.engine.installation.revisions import inputs_of
from landscaper.engine.installation.settled import is_up_to_date
from landscaper.formats.errors import BadInput

_SAME_TIME = timedelta(minutes=5)


def delay_pruning(view: View, root: Installation, now: datetime, decision: Decision) -> Outcome | None:
    """Returns the outcome of a root that has succeeded but must not prune yet, or None if it may prune."""
    if root.flag(names.IGNORE_OTHER_ROOTS):
        return None
    if (until := _applying_until(view, root.key.namespace)) and now < until:
        decision.requeue_by(until)
        detail = f"pruning waits for a `landscaper apply` to finish, at most until {until:%H:%M:%S %Z}"
        return outcome_of(root, Phase.SUCCEEDED, Reason.SUCCEEDED, detail)
    receiver = _receiver(view, root, _neighbours(view, root), root.status.last_change_time or now, now)
    return _waiting(root, receiver, Phase.SUCCEEDED, Reason.SUCCEEDED, "pruning") if receiver else None


def delay_uninstall(view: View, root: Installation, now: datetime) -> Outcome | None:
    """Returns the outcome of a deleted root that must not uninstall yet, or None if it may."""
    skipping = names.IGNORE_OTHER_ROOTS, names.DELETE_IGNORE_SUCCESSORS, names.DELETE_WITHOUT_UNINSTALL
    if root.parent or not root.status.run or is_uninstalling(root) or any(map(root.flag, skipping)):
        return None
    # A root that exports one of the same keys cannot run before this one is gone.
    own = exported_slots(root).keys()
    others = (each for each in _neighbours(view, root) if own.isdisjoint(exported_slots(each)))
    receiver = _receiver(view, root, others, root.metadata.deletion_timestamp or now, now)
    return _waiting(root, receiver, Phase.INIT_DELETE, Reason.WAITING, "deletion") if receiver else None


def _waiting(root: Installation, receiver: Installation, phase: str, reason: str, what: str) -> Outcome:
    detail = f"{what} waits for {receiver.name} to deploy its latest change, which may take objects over"
    action = (
        f"To see what that waits for, run: landscaper explain {receiver.name}\nTo go on without it: "
        f"kubectl -n {root.key.namespace} annotate installation {root.name} {names.IGNORE_OTHER_ROOTS}=true"
    )
    return outcome_of(root, phase, reason, detail, waiting_for=receiver.name, next_action=action)


def _applying_until(view: View, namespace: str) -> datetime | None:
    marker = view.get(ConfigMap, Key(namespace, names.APPLY_MARKER))
    with suppress(ValueError):
        until = datetime.fromisoformat(marker.metadata.annotations.get(names.EXPIRES, "") if marker else "")
        return until if until.tzinfo else None
    return None


def _neighbours(view: View, root: Installation) -> Iterator[Installation]:
    """Yields the other roots that import one of this root's Targets, and have a change to deploy.

    A caller that stops early has not read the later groups, so their changes do not requeue it.
    """
    targets = [slot.key for slot in imported_slots(root) if slot.model is Target]
    for group in product(targets, range(ROOT_GROUPS)):
        for key in view.memoized(_undeployed, group) if view.has(Installation, "roots", *group) else ():
            if key != root.key and (other := view.get(Installation, key)):
                yield other


def _undeployed(view: View, group: tuple[Key, int]) -> list[Key]:
    roots = view.find_by_spec("roots", *group)
    # The last root tends to finish last, so waiting for it first causes the fewest status writes.
    return sorted((each.key for each in roots if not view.memoized(_has_deployed, each.key)), reverse=True)


def _receiver(
    view: View, root: Installation, others: Iterable[Installation], changed: datetime, now: datetime
) -> Installation | None:
    for other in others:
        first, last = _change_times(other, now)
        recent = first and last and first - _SAME_TIME <= changed <= last + _SAME_TIME
        if recent or other.name == root.status.prune_waits_for:
            return other
    return None


def _has_deployed(view: View, key: Key) -> bool:
    """Whether the root has applied everything that its latest inputs ask for."""
    root = view.get(Installation, key)
    if not root or not (run := root.status.run) or root.status.rollback:
        return False
    status = root.status
    blocked = status.phase == Phase.INIT and status.reason != Reason.WAITING_FOR_PREDECESSOR
    if blocked and run.parts and run.generation == root.metadata.generation and not status.blocked_revision:
        return True  # It has lost an input since its success, and has nothing new to deploy.
    if not run.pruning:
        return is_up_to_date(view, root)
    with suppress(Waiting, BadInput):
        return inputs_of(view, root).digest == run.inputs and not sources_changed(view, root)
    return False


def _change_times(root: Installation, now: datetime) -> tuple[datetime | None, datetime | None]:
    """Returns when the first and the last of the root's changes were made that are not deployed yet."""
    status = root.status
    observed = status.observed_generation == root.metadata.generation
    if root.flag(names.PAUSED) or (root.spec.suspend and observed):
        return status.last_change_time, status.last_change_time
    if not status.ready or status.phase == Phase.SUCCEEDED:
        return now, now
    return status.ready.last_transition_time, status.last_change_time if observed else now
