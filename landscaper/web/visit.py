"""What a page gets to work with, and what it returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from multidict import MultiMapping

from landscaper.api.builtin import Secret
from landscaper.api.meta.base import Key
from landscaper.base.advice import command
from landscaper.describe.addresses import MODELS
from landscaper.describe.hierarchy import Subject, shown_as
from landscaper.driver.cache import LandscapeCache
from landscaper.engine.core.landscape import View
from landscaper.jobs.job_log import JobOutput
from landscaper.kube.client import Client
from landscaper.operations.job_logs import jobs_of, logs_selector
from landscaper.web.reads import Read, Reads
from landscaper.web.watched import Watched

T = TypeVar("T")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


class Notice(Exception):
    """Takes the place of a page that cannot be shown."""

    def __init__(self, title: str, text: str, icon: str = "empty") -> None:
        super().__init__(title)
        self.page = Page("notice.html", {"title": title, "text": text, "symbol": icon})


@dataclass
class Visit:
    """One rendering of a page."""

    watched: Watched
    reads: Reads
    cache: LandscapeCache
    view: View
    read_only: bool
    route: Mapping[str, str]
    query: MultiMapping[str]
    load: str
    """Identifies the page load in the browser, so that a reload plans again and a live update does not."""
    polls: bool = False
    """Whether the page shows something that no watch reports, so that a timer must refresh it."""

    @property
    def client(self) -> Client:
        return self.watched.client

    async def poll(self, key: Hashable, read: Read[T]) -> T:
        self.polls = True
        return await self.reads.recent(key, read)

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
        if not self.view.has_namespace(namespace):
            text = (
                f"This view shows only the namespace {self.watched.namespace}. "
                f"If you may read {namespace}, run: {command(namespace, 'ui')}"
            )
            raise Notice("Another namespace", text, "forbidden")

    def subject(self) -> Subject:
        model, key = MODELS[self.route["plural"]], Key(self.route["namespace"], self.route["name"])
        self.require_namespace(key.namespace)
        if model in self.cache.landscape.forbidden:
            raise Notice("Forbidden", f"Your user may not list {model.kind.plural}.", "forbidden")
        found: Subject | None = self.cache.landscape.stores[model].objects.get(key)
        if not found:
            text = f"There is no {model.kind.name} {key.name} in the namespace {key.namespace}."
            raise Notice("Not found", f"{text} If it is created, it will appear here.")
        return shown_as(self.view, found)
