"""Represents a Spiff document. Each value is evaluated on first use, so references may point anywhere."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from landscaper.formats.errors import BadInput
from landscaper.formats.yaml import KeyPath
from landscaper.templating.spiff.syntax import Expression, Node, expression_in

_MERGE_KEYS = ("<<", "<<<")
UNDEFINED = object()
"""The value of `~~`. A field or list entry with this value is left out."""

Evaluate = Callable[[Node, "Scope"], Any]


class Failure(BadInput):
    def __init__(self, problem: str, path: KeyPath, code: str = "") -> None:
        super().__init__(problem, code=code)
        self.path = path


@dataclass(frozen=True)
class Scope:
    names: "Section | Mapping[str, Any]"
    outer: "Scope | None"
    evaluate: Evaluate

    def within(self, names: "Section | Mapping[str, Any]") -> "Scope":
        return Scope(names, self, self.evaluate)


@dataclass(frozen=True)
class Unevaluated:
    """The result of `&template`, which `*` evaluates in another scope."""

    raw: Any
    path: KeyPath


class Cell:
    """One value of the document, which is evaluated at most once."""

    def __init__(self, raw: Any, scope: Scope, path: KeyPath, instantiating: bool = False) -> None:
        self.path = path
        self.busy = False
        self._raw = raw
        self._scope = scope
        self._instantiating = instantiating
        self._results: list[Any] = []

    @property
    def temporary(self) -> bool:
        return "temporary" in _markers(self._raw) and not self._instantiating

    def value(self) -> Any:
        if not self._results:
            if self.busy:
                raise Failure("it refers to itself", self.path)
            self.busy = True
            try:
                self._results.append(self._evaluate())
            except Failure:
                raise
            except BadInput as error:
                raise Failure(str(error), self.path, error.code) from None
            finally:
                self.busy = False
        return self._results[0]

    def _evaluate(self) -> Any:
        raw, scope = self._raw, self._scope
        if "template" in _markers(raw) and not self._instantiating:
            return Unevaluated(raw, self.path)
        if isinstance(raw, dict):
            return Section(raw, scope, self.path)
        if isinstance(raw, list):
            return list(self._entries())
        if expression := expression_in(raw):
            return scope.evaluate(expression.body, scope) if expression.body else UNDEFINED
        return raw.replace("((!", "((", 1) if isinstance(raw, str) and raw.startswith("((!") else raw

    def _entries(self) -> Iterator[Any]:
        for index, raw in enumerate(self._raw):
            merge = _merge_of(raw) if isinstance(raw, dict) and len(raw) == 1 else None
            if not merge:
                cell = Cell(raw, self._scope, [*self.path, index])
                if not cell.temporary and cell.value() is not UNDEFINED:
                    yield cell.value()
            elif merge.body and (merged := self._scope.evaluate(merge.body, self._scope)) not in (
                None,
                UNDEFINED,
            ):
                yield from merged if isinstance(merged, list) else [merged]


class Section:
    """A map of the document. Its fields are in scope for everything inside it."""

    def __init__(self, raw: Mapping[str, Any], outer: Scope, path: KeyPath) -> None:
        scope = outer.within(self)
        self.cells = {
            key: Cell(value, scope, [*path, key]) for key, value in raw.items() if key not in _MERGE_KEYS
        }
        merge = _merge_of(raw)
        given = next((raw[key] for key in _MERGE_KEYS if key in raw), None)
        self._merge = (
            Cell(given, scope, [*path, "<<"], instantiating=True) if not merge or merge.body else None
        )

    def merged(self) -> Mapping[str, Any]:
        """Returns the fields that `<<` adds. The map's own fields take precedence over them."""
        value = None if not self._merge or self._merge.busy else plain(self._merge.value())
        if value is not None and value is not UNDEFINED and not isinstance(value, dict):
            raise Failure('"<<" in a map needs a map', self._merge.path if self._merge else [])
        return value if isinstance(value, dict) else {}


def plain(value: Any) -> Any:
    """Evaluates sections into dicts, and drops temporary and undefined fields. Templates and lambdas stay."""
    if isinstance(value, list):
        return [plain(member) for member in value]
    if not isinstance(value, Section):
        return value
    own = {key: plain(cell.value()) for key, cell in value.cells.items() if not cell.temporary}
    inherited = {key: member for key, member in value.merged().items() if key not in value.cells}
    return {key: member for key, member in (inherited | own).items() if member is not UNDEFINED}


def _merge_of(raw: Mapping[str, Any]) -> Expression | None:
    return next((expression_in(raw[key]) for key in _MERGE_KEYS if key in raw), None)


def _markers(raw: Any) -> frozenset[str]:
    if isinstance(raw, list):
        alone = (_merge_of(entry) for entry in raw if isinstance(entry, dict) and len(entry) == 1)
        return frozenset(marker for merge in alone if merge and not merge.body for marker in merge.markers)
    expression = _merge_of(raw) if isinstance(raw, dict) else expression_in(raw)
    return expression.markers if expression else frozenset()
