"""Answers questions about all that lies upstream of an Installation, in a few steps for each.

A walk from each of N links to the head of their chain would take N² steps. Here the answer for a link is
memoized, and follows from the answers for its predecessors.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from landscaper.api.meta.base import Key
from landscaper.engine.core.landscape import View

Edges = Callable[[View, Key], Iterable[Key]]
Check = Callable[[View, Key], bool]


class _Question(NamedTuple):
    key: Key
    edges: Edges
    check: Check | None


def holds_upstream(view: View, key: Key, edges: Edges, check: Check | None = None) -> bool:
    """Whether all Installations that `edges` lead to from `key` pass the check, and none is in a cycle."""

    def question(about: Key) -> _Question:
        return _Question(about, edges, check)

    # The farthest are answered first, because a recursion along a chain would overflow the stack.
    path = {key: iter(edges(view, key))}
    while path:
        last = next(reversed(path))
        predecessor = next(
            (each for each in path[last] if not view.is_memoized(_holds, question(each))), None
        )
        if predecessor in path:
            return False
        if predecessor:
            if check and not view.memoized(check, predecessor):
                return False
            path[predecessor] = iter(edges(view, predecessor))
        else:
            del path[last]
            if path and not view.memoized(_holds, question(last)):
                return False
    return _holds(view, question(key))


def _holds(view: View, question: _Question) -> bool:
    check = question.check
    return all(
        (not check or view.memoized(check, each)) and view.memoized(_holds, question._replace(key=each))
        for each in question.edges(view, question.key)
    )
