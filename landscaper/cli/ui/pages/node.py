"""The page of one object: its state, its actions, and one of its tabs."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import UnionType

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json
from landscaper.cli.cluster.operations import revision_to_restore
from landscaper.cli.ui.pages import tabs
from landscaper.cli.ui.visit import Notice, Page, Visit
from landscaper.engine.describe.hierarchy import Subject, awaiting_approval, lineage_of
from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError

_TABS: dict[str, tuple[str, Callable[[Visit, Subject], Awaitable[Json]], UnionType | type]] = {
    "": ("Summary", tabs.summary, Subject),
    "data": ("Imports and exports", tabs.data, Installation),
    "objects": ("Objects", tabs.objects, Installation | DeployItem | Module),
    "logs": ("Logs", tabs.logs, Installation | DeployItem | Module | Fleet),
    "events": ("Events", tabs.events, Subject),
    "history": ("History", tabs.history, Installation | Fleet),
}


async def page(visit: Visit) -> Page:
    subject, tab = visit.subject(), visit.route.get("tab", "")
    titles = {name: title for name, (title, _, kinds) in _TABS.items() if isinstance(subject, kinds)}
    if tab not in titles:
        raise Notice("Not found", f"The {subject.kind.name} {subject.path} has no such page.")
    values = await heading(visit, subject) | {"tabs": titles, "tab": tab}
    try:
        return Page(f"tabs/{tab or 'summary'}.html", values | await _TABS[tab][1](visit, subject))
    except (ApiError, BadInput) as error:
        return Page("tabs/unavailable.html", values | {"error": error})


async def heading(visit: Visit, subject: Subject) -> Json:
    """Returns what the top of an object's page shows."""
    may_act = not isinstance(subject, DeployItem) and await visit.may_act_on(subject)
    has_controls, earlier = may_act and not isinstance(subject, Module | Source), 0
    if has_controls and isinstance(subject, Installation | Fleet):
        with suppress(BadInput):
            earlier = revision_to_restore(subject, None)
    return {
        "subject": subject,
        "lineage": lineage_of(visit.view, subject),
        "approvals": awaiting_approval(visit.view, subject),
        "may_act": may_act,
        "has_controls": has_controls,
        "earlier": earlier,
    }
