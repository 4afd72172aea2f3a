"""Calls lambdas, and runs the loops that take one: `map`, `select` and `sum`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.templating.spiff.documents import Scope, Section
from landscaper.templating.spiff.syntax import Node
from landscaper.templating.spiff.values import Opaque, Tolerated, is_nil, is_true, kind_of

SELF = "_"


@dataclass(frozen=True)
class Lambda(Opaque):
    parameters: tuple[str, ...]
    body: Node
    scope: Scope
    """Where it is defined."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    is_variadic: bool = False
    is_inline: bool = False
    """A lambda that is written inside a loop leaves `_` as it is."""
    bound: Mapping[str, Any] = field(default_factory=dict)
    type_name = "lambda"

    def call(self, caller: Scope, given: Sequence[Any], named: Mapping[str, Any] | None = None) -> Any:
        """Other names are looked up where the lambda is called, and not where it is defined."""
        rest = self.curried(given, named or {})
        missing = rest.parameters[: -1 if rest.is_variadic else None]
        if missing and given and not self.defaults and not self.is_variadic and not named:
            return rest
        if lacking := [name for name in missing if name not in self.defaults]:
            raise BadInput(f'the lambda was given no value for "{lacking[0]}"')
        names: dict[str, Any] = {}
        for outer in list(self.scope.chain())[-2::-1]:
            names |= {} if isinstance(outer.names, Section) else outer.names
        names |= {name: self.defaults.get(name, []) for name in rest.parameters} | dict(rest.bound)
        scope = caller.within(names if self.is_inline else names | {SELF: self})
        return scope.evaluate(self.body, scope)

    def curried(self, given: Sequence[Any], named: Mapping[str, Any]) -> "Lambda":
        """Returns the lambda of the parameters that are left. A name can also be a parameter's number."""
        numbered = {str(number): name for number, name in enumerate(self.parameters, 1)}
        values = {numbered.get(name, name): value for name, value in named.items()}
        if unknown := values.keys() - set(self.parameters):
            raise BadInput(f'the lambda has no parameter "{min(unknown)}"')
        fixed = self.parameters[: -1 if self.is_variadic else None]
        positional = dict(zip(fixed, given, strict=False))
        if len(given) > len(fixed):
            if not self.is_variadic:
                raise BadInput(f"a lambda with {len(fixed)} parameters was given {len(given)} values")
            positional[self.parameters[-1]] = list(given[len(fixed) :])
        if twice := values.keys() & positional.keys():
            raise BadInput(f'the lambda was given two values for "{min(twice)}"')
        values |= positional
        left = tuple(name for name in self.parameters if name not in values)
        is_variadic = self.is_variadic and self.parameters[-1] in left
        return replace(self, parameters=left, is_variadic=is_variadic, bound={**self.bound, **values})


def as_lambda(value: Any) -> Lambda:
    if not isinstance(value, Lambda):
        raise BadInput(f"{kind_of(value)} cannot be called")
    return value


def as_function(value: Any, caller: Scope) -> Callable[..., Any]:
    return lambda *given: as_lambda(value).call(caller, given)


def looped(form: str, caller: Scope, members: Any, *rest: Any) -> Any:
    """`form` is how the loop starts, such as `map{`. The last of `rest` is the lambda."""
    function, is_sum = as_lambda(rest[-1]), form == "sum["
    if not isinstance(members, dict if form == "select{" else list | dict):
        problem = f"{form}... cannot go through {kind_of(members)}"
        raise Tolerated(problem, looped(form, caller, {}, *rest)) if is_nil(members) else BadInput(problem)
    pairs = sorted(members.items()) if isinstance(members, dict) else list(enumerate(members))
    # The key is passed only if the lambda has a parameter for it.
    skip = int(len(function.parameters) - is_sum == 1)
    if is_sum:
        total = rest[0]
        for pair in pairs:
            total = function.call(caller, [total, *pair[skip:]])
        return total
    results = [(key, value, function.call(caller, [key, value][skip:])) for key, value in pairs]
    if form.startswith("select"):
        kept = [(key, value) for key, value, result in results if is_true(result)]
    else:
        by_key = isinstance(members, dict)
        kept = [(key if by_key else value, result) for key, value, result in results if not is_nil(result)]
    if form.endswith("["):
        return [value for _, value in kept]
    if any(not isinstance(key, str) for key, _ in kept):
        raise BadInput("map{} takes a map, or a list of strings")
    return dict(kept)
