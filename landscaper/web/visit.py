"""What a page gets to work with, and what it returns."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from multidict import MultiMapping

from landscaper.api.builtin import Secret
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.base.advice import command
from landscaper.base.digests import digest
from landscaper.describe.addresses import MODELS
from landscaper.describe.hierarchy import Subject, shown_as
from landscaper.engine.core.landscape import View
from landscaper.engine.simulation.plan import Plan
from landscaper.jobs.job_log import JobOutput
from landscaper.kube.client import Client
from landscaper.operations.job_logs import jobs_of, logs_selector
from landscaper.operations.plans import reviews
from landscaper.web.reads import Reads
from landscaper.web.rows import Group, Row
from landscaper.web.visible import NAMESPACES_IN_USE, Rights, VisibleLandscape
from landscaper.web.watched import Change, Watched


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


class Notice(Exception):
    """Takes the place of a page that cannot be shown."""

    def __init__(self, title: str, text: str, icon: str = "empty") -> None:
        super().__init__(title)
        self.page = Page("notice.html", {"title": title, "text": text, "symbol": icon})


@dataclass(frozen=True)
class Viewer:
    """A person. They get a new Viewer when their rights change, so that nothing read before is kept."""

    rights: Rights
    reads: Reads
    name: str = ""
    """It is empty for somebody who uses their own kubeconfig."""
    groups: tuple[str, ...] = ()


class Visit:
    """One rendering of a page. All that it offers is limited to the viewer's rights."""

    def __init__(
        self,
        watched: Watched,
        viewer: Viewer,
        read_only: bool,
        route: Mapping[str, str],
        query: MultiMapping[str],
        load: str,
    ) -> None:
        """`load` names the page load in the browser, so that a reload plans again and an update does not."""
        assert watched.cache
        self.watched, self.read_only, self.route, self.query = watched, read_only, route, query
        self._viewer, self._load, self._rows = viewer, load, watched.rows
        self._connection = watched.cache, watched.problem, watched.stopped
        self._topics: set[Hashable] = set()
        visible = VisibleLandscape(watched.cache.landscape, viewer.rights, self._topics)
        self.cache = watched.cache.limited_to(visible, viewer.reads.client)
        self.view = View(visible, {})
        self.is_personal = False
        """Whether the page shows more than the cache."""
        self.shown_plan = self.awaited_plan = ""
        """The key of the page's plan, which is the same on every replica."""

    def is_outdated_by(self, changes: Iterable[Change | None]) -> bool:
        rights, watched = self._viewer.rights, self.watched
        return self._connection != (watched.cache, watched.problem, watched.stopped) or any(
            rights.may_see(change.model, change.key) and not change.topics.isdisjoint(self._topics)
            if change
            else self.is_personal
            for change in changes
        )

    @property
    def reads(self) -> Reads:
        self.is_personal = True
        return self._viewer.reads

    @property
    def client(self) -> Client:
        return self.reads.client

    def stopped_processes(self) -> list[str]:
        stopped = self.watched.stopped
        return sorted(
            {name for name, namespace in stopped if not namespace or self.view.has_namespace(namespace)}
        )

    def rows(self) -> dict[Group, dict[str, Row]]:
        self._topics.update(MODELS.values())
        return self._visible_rows()

    def namespaces(self) -> list[str]:
        """Returns those that have something to show."""
        self._topics.add(NAMESPACES_IN_USE)
        return sorted({group.namespace for group in self._visible_rows()})

    def _visible_rows(self) -> dict[Group, dict[str, Row]]:
        may_list = self._viewer.rights.may_list
        return {one: rows for one, rows in self._rows.groups().items() if may_list(one.model, one.namespace)}

    def plan(self, subject: Installation | Fleet, step: reviews.Step, basis: str) -> Plan | None:
        """Returns None while the plan is being made."""
        key, reads = digest([self._load, basis, repr(step)], 20), self.reads
        task = reads.in_background(
            key, partial(reviews.make, reads.client, subject, step, reads.access_policy)
        )
        self.shown_plan, self.awaited_plan = (key, "") if task.done() else ("", key)
        return task.result() if task.done() else None

    async def jobs_of(self, subject: Subject) -> list[tuple[str, JobOutput]]:
        secrets = await self.reads.listed(
            Secret.kind, subject.key.namespace, logs_selector(self.view, subject)
        )
        return jobs_of(self.view, subject, secrets)

    async def may_act_on(self, subject: Subject) -> bool:
        return not self.read_only and await self.reads.may_patch(subject)

    def number(self, parameter: str) -> int:
        """Returns 0 for a parameter that is missing or no number."""
        text = self.query.get(parameter, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0

    def require_namespace(self, namespace: str) -> None:
        if self.view.has_namespace(namespace):
            return
        if not self.watched.is_personal:
            text = f"You may not list Installations in {namespace}. Ask for the role landscaper-viewer there."
            raise Notice("Forbidden", text, "forbidden")
        text = (
            f"This view shows only the namespace {self.watched.namespace}. "
            f"If you may read {namespace}, run {command(namespace, 'ui')}."
        )
        raise Notice("Another namespace", text, "forbidden")

    def subject(self) -> Subject:
        model, key = MODELS[self.route["plural"]], Key(self.route["namespace"], self.route["name"])
        self.require_namespace(key.namespace)
        if not self.cache.landscape.has_loaded(model, key.namespace):
            raise Notice("Forbidden", f"Your user may not list {model.kind.plural}.", "forbidden")
        found: Subject | None = self.cache.landscape.stores[model].objects.get(key)
        if not found:
            text = f"There is no {model.kind.name} {key.name} in the namespace {key.namespace}."
            raise Notice("Not found", f"{text} It has been deleted, or is not created yet.")
        return shown_as(self.view, found)
