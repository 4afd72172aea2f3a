"""What an operation may ask of the person who has started it. Warnings go to the log instead."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from landscaper.describe.tree import Node


class Console(Protocol):
    def say(self, text: str, colour: str | None = None) -> None:
        """Reports a result."""

    def note(self, text: str) -> None:
        """Reports progress, apart from the results."""

    def agrees(self, question: str) -> bool:
        """The answer is no if there is nobody to ask."""

    def confirm(self) -> bool:
        """Asks whether to go on, and ends the operation if not. It returns whether anybody was asked."""

    def trees(self, with_namespaces: bool) -> AbstractContextManager[Callable[[list["Node"]], None]]:
        """Yields a function that shows trees of statuses, each time in place of the last."""


class ProgressNotes:
    """Notes what a wait is waiting for, without repeats, and keeps the latest for an error message."""

    def __init__(self, console: Console, latest: str = "") -> None:
        self.latest = latest
        self._console = console

    def __call__(self, message: str) -> None:
        if message != self.latest:
            self.latest = message
            self._console.note(message)
