"""Represents a Spiff document. Each value is evaluated on first use, so references may point anywhere."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.formats.yaml import KeyPath
from landscaper.templating.spiff.syntax import Expression, Merge, Node, expression_in
from landscaper.templating.spiff.values import ABSENT, UNDEFINED, Opaque, key_field, kind_of, with_key_field

_MERGE_KEYS = ("<<", "<<<")
_KEY_TAG = "key:"


class Failure(BadInput):
    def __init__(self, problem: str, path: KeyPath, code: str = "") -> None:
        super().__init__(problem, code=code)
        self.path = path


@dataclass(frozen=True)
class Scope:
    names: "Section | Mapping[str, Any]"
    outer: "Scope | None"
    evaluate: Callable[[Node, "Scope"], Any]
    whole_stub: Any
    stub: Any
    """What the stub has at the place that is being evaluated, or at the one that `merge` names instead."""
    own_stub: Any
    """The same, as if there were no `merge` on the way."""
    root: "Scope | None" = None
    catches: bool = False
    """Whether the enclosing expression has a use for a failure, as `||` has."""

    def within(self, names: "Section | Mapping[str, Any]") -> "Scope":
        return replace(self, names=names, outer=self)

    def chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def stub_for(self, merge: Merge | None) -> Any:
        if merge and merge.path == ("none",):
            return ABSENT
        return found_in(self.whole_stub, *merge.path) if merge and merge.path else self.stub


@dataclass(frozen=True)
class Unevaluated(Opaque):
    """The result of `&template`, which `*` evaluates in another scope."""

    raw: Any
    path: KeyPath
    scope: Scope
    type_name = "template"


@dataclass(frozen=True)
class Temporary:
    """A list entry that can be referred to, and is left out of the list's value."""

    value: Any


class Cell:
    """One value of the document, which is evaluated at most once."""

    def __init__(self, raw: Any, scope: Scope, path: KeyPath, instantiating: bool = False) -> None:
        self.path = path
        self.busy = False
        self._raw = raw
        self._scope = scope
        self._instantiating = instantiating
        self._results: list[Any] = []

    def is_marked(self, *markers: str) -> bool:
        return not self._instantiating and not _markers(self._raw).isdisjoint(markers)

    @property
    def temporary(self) -> bool:
        return self.is_marked("temporary", "local")

    @property
    def holds_state(self) -> bool:
        return "&state" in str(self._raw)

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
        if self.is_marked("template"):
            return Unevaluated(raw, self.path, scope)
        if isinstance(raw, dict):
            return Section(raw, scope, self.path)
        if isinstance(raw, list):
            return _entries(raw, scope, self.path)
        expression = expression_in(raw)
        is_entry = bool(self.path) and isinstance(self.path[-1], int)
        decides_itself = self._instantiating or is_entry or (expression and expression.merge)
        if scope.stub is not ABSENT and not decides_itself:
            return scope.stub
        if expression:
            return scope.evaluate(expression.body, scope) if expression.body else None
        is_escaped = isinstance(raw, str) and raw.startswith("((!") and raw.endswith("))")
        return raw.replace("((!", "((", 1) if is_escaped else raw


class Section:
    """A map of the document. Its fields are in scope for everything inside it."""

    def __init__(self, raw: Mapping[str, Any], outer: Scope, path: KeyPath) -> None:
        self._directive = _directive_in(raw)
        merge = self._directive.merge if self._directive else None
        scope, stub = outer.within(self), outer.stub_for(merge)
        scope = scope if scope.root else replace(scope, root=scope)
        own = {} if merge and merge.replaces and isinstance(stub, dict) else raw
        self.cells: dict[str, Cell] = {}
        for key, value in own.items():
            if key not in _MERGE_KEYS:
                inner = replace(scope, stub=found_in(stub, key), own_stub=found_in(outer.own_stub, key))
                self.cells[re.sub(r"^(<<<?)!", r"\1", key)] = Cell(value, inner, [*path, key])
        self._scope, self._path = scope, [*path, "<<"]
        self._given = next((raw[key] for key in _MERGE_KEYS if key in raw), None)

    @cached_property
    def _merge(self) -> Cell:
        given = None if _inserts_nothing(self._directive, self._scope) else self._given
        return Cell(given, self._scope, self._path, instantiating=True)

    @property
    def is_undefined(self) -> bool:
        """A map whose `<<` gives `~~` is left out as a whole."""
        body = self._directive.body if self._directive else None
        can_be = body is not None and any(node.kind in ("undefined", "call") for node in body.walk())
        return can_be and not self._merge.busy and self._merge.value() is UNDEFINED

    def merged(self) -> Mapping[str, Any]:
        """Returns the fields that `<<` adds. The map's own fields take precedence over them."""
        value = None if self._given is None or self._merge.busy else plain(self._merge.value())
        if value is not None and value is not UNDEFINED and not isinstance(value, dict):
            raise Failure('"<<" in a map needs a map', self._path)
        return value if isinstance(value, dict) else {}

    def field(self, name: str) -> Any:
        found = self.cells[name].value() if name in self.cells else self.merged().get(name, UNDEFINED)
        return ABSENT if found is UNDEFINED or (isinstance(found, Section) and found.is_undefined) else found


def _entries(raw: list[Any], scope: Scope, path: KeyPath) -> list[Any]:
    directives = [_directive_in(each) if isinstance(each, dict) and len(each) == 1 else None for each in raw]
    merge = next((each.merge for each in directives if each and each.merge), None)
    raw, key = _without_key_tags(raw, merge.key if merge else "name")
    stub = scope.stub_for(merge)
    if merge and merge.replaces and isinstance(stub, list):
        return stub
    own_names = {name for each in raw if isinstance(name := _name_of(each, key), str)}
    entries: list[Any] = []
    for index, (entry, directive) in enumerate(zip(raw, directives, strict=True)):
        if not directive:
            place = partial(_counterpart, entry, len(entries), key, scope, [*path, index])
            cell = Cell(
                entry, replace(scope, stub=place(stub), own_stub=place(scope.own_stub)), [*path, index]
            )
            if cell.value() is not UNDEFINED:
                entries.append(Temporary(cell.value()) if cell.temporary else cell.value())
        elif directive.body and not _inserts_nothing(directive, scope):
            inserted = scope.evaluate(directive.body, scope)
            if inserted and inserted is not UNDEFINED and not isinstance(inserted, list):
                raise Failure(f'"<<" in a list needs a list, not {kind_of(inserted)}', [*path, index])
            members = inserted if isinstance(inserted, list) else []
            entries += [each for each in members if _name_of(each, key) not in own_names]
    return with_key_field(entries, key)


def _without_key_tags(entries: list[Any], key: str | None) -> tuple[list[Any], str | None]:
    """A field `key:id` is the field `id`, and makes it the list's key. `key:!id` leaves the list no key."""
    fields = (field for each in entries if isinstance(each, dict) for field in each)
    if not (tag := next((field for field in fields if field.startswith(_KEY_TAG)), None)):
        return entries, key
    untagged = [
        {re.sub(f"^{_KEY_TAG}!?", "", field): value for field, value in each.items()}
        if isinstance(each, dict)
        else each
        for each in entries
    ]
    return untagged, None if tag.startswith(f"{_KEY_TAG}!") else tag.removeprefix(_KEY_TAG)


def _name_of(entry: Any, key: str | None) -> str | None:
    name = entry.get(key) if isinstance(entry, dict) else None
    return name if isinstance(name, str) else None


def _counterpart(entry: Any, index: int, key: str | None, scope: Scope, path: KeyPath, stub: Any) -> Any:
    """Returns the stub's entry of the same name or, for an entry without a name, at the same index."""
    if not isinstance(stub, list):
        return ABSENT
    if _name_of(entry, key) is None:
        return stub[index] if index < len(stub) else ABSENT
    name = Section(entry, replace(scope, stub=ABSENT), path).field(str(key))
    return next((each for each in stub if _name_of(each, key) == name), ABSENT)


def _inserts_nothing(directive: Expression | None, scope: Scope) -> bool:
    """After `<<`, a plain `merge` is optional."""
    if not directive or not directive.body:
        return bool(directive)
    merge = directive.body.value if directive.body.kind == "merge" else None
    return bool(merge and not merge.required and scope.stub_for(merge) is ABSENT)


def found_in(stub: Any, *path: str) -> Any:
    for step in path:
        if isinstance(stub, list):
            stub = next((each for each in stub if _name_of(each, "name") == step), ABSENT)
        else:
            stub = stub.get(step, ABSENT) if isinstance(stub, dict) else ABSENT
    return stub


def plain(value: Any) -> Any:
    """Evaluates sections into dicts, and drops temporary and undefined fields. Templates and lambdas stay."""
    if isinstance(value, list):
        members = [member for each in value if (member := plain(each)) is not UNDEFINED]
        return with_key_field(members, key_field(value))
    if not isinstance(value, Section):
        return UNDEFINED if isinstance(value, Temporary) else value
    if value.is_undefined:
        return UNDEFINED
    own = {key: plain(cell.value()) for key, cell in value.cells.items() if not cell.temporary}
    inherited = {key: member for key, member in value.merged().items() if key not in value.cells}
    return {key: member for key, member in (inherited | own).items() if member is not UNDEFINED}


def state_in(value: Any) -> Any:
    """Returns the fields that are marked with `&state`, at their places, or None if there are none."""
    if isinstance(value, list):
        states, key = [state_in(each) or {} for each in value], key_field(value) or ""
        names = (each.field(key) if isinstance(each, Section) else ABSENT for each in value)
        named = [{key: name} if isinstance(name, str) else {} for name in names]
        pairs = zip(states, named, strict=True)
        return [state | name if name else state for state, name in pairs] if any(states) else None
    if not isinstance(value, Section) or value.is_undefined:
        return None
    marked = {key: plain(cell.value()) for key, cell in value.cells.items() if cell.is_marked("state")}
    others = {key: cell for key, cell in value.cells.items() if key not in marked and cell.holds_state}
    return {key: state for key, cell in others.items() if (state := state_in(cell.value()))} | marked or None


def _directive_in(raw: Mapping[str, Any]) -> Expression | None:
    return next((expression_in(raw[key]) for key in _MERGE_KEYS if key in raw), None)


def _markers(raw: Any) -> frozenset[str]:
    if isinstance(raw, list):
        alone = (_directive_in(entry) for entry in raw if isinstance(entry, dict) and len(entry) == 1)
        return frozenset(marker for each in alone if each for marker in each.markers)
    expression = _directive_in(raw) if isinstance(raw, dict) else expression_in(raw)
    return expression.markers if expression else frozenset()
