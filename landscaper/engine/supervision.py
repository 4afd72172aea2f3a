"""The next step for any object that the core looks after, and its duties besides Installations."""

from datetime import datetime

from landscaper.api import names
from landscaper.api.base import Key
from landscaper.api.data import Context
from landscaper.api.deployitem import DeployItem
from landscaper.api.installation import Installation
from landscaper.engine import jobs
from landscaper.engine.landscape import Subject, View, wiring_facet
from landscaper.engine.steps import Settings, next_step
from landscaper.engine.writes import Create, Decision
from landscaper.formats.durations import format_duration


def step_for(view: View, subject: Subject, settings: Settings, now: datetime) -> Decision:
    model, key = subject
    if model is Context:
        return _provide_default_context(view, key)
    return (next_step if model is Installation else _supervise)(view, key, settings, now)


def _provide_default_context(view: View, key: Key) -> Decision:
    """Go deployers fail without it."""
    needed = not view.get(Context, key) and view.has(Installation, "in", key.namespace)
    return Decision([Create(Context, key, {}, {})] if needed else [])


def _supervise(view: View, key: Key, settings: Settings, now: datetime) -> Decision:
    item = view.get(DeployItem, key)
    if not item or item.flag(names.PAUSED):
        return Decision()
    if item.deleting and item.flag(names.DELETE_WITHOUT_UNINSTALL):
        return Decision(jobs.abandon(view, item))
    status = item.status
    if not status.job_open:
        return _report_if_orphaned(view, item, now)
    if status.picked_up or not settings.pickup_timeout:
        return Decision()
    deadline = (status.job_id_generation_time or now) + settings.pickup_timeout
    if now < deadline:
        return Decision(wake_at=deadline)
    waited = format_duration(settings.pickup_timeout)
    message = f"no deployer of type {item.spec.type} picked it up within {waited}; is one running?"
    return Decision([jobs.close_as_failed(item, "PickupTimeout", message, now)])


def _report_if_orphaned(view: View, item: DeployItem, now: datetime) -> Decision:
    owner = item.installation
    if not item.deleting or not owner or item.status.reason == "Orphaned":
        return Decision()
    if view.outline(wiring_facet, Key(item.key.namespace, owner)):
        return Decision()
    message = (
        f'its Installation "{owner}" is gone; create that again, '
        f"or annotate this item with {names.DELETE_WITHOUT_UNINSTALL}=true"
    )
    return Decision([jobs.close_as_failed(item, "Orphaned", message, now)])
