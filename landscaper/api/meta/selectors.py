"""Label selectors, with the same fields and meaning as in Kubernetes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from pydantic import Field

from landscaper.api.meta.base import Model, Name


class LabelRequirement(Model):
    key: Name
    """The key of the label to test."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """The test to apply to the label."""
    values: tuple[str, ...] = ()
    """The values that the operators In and NotIn compare the label with."""


class Selector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be present, with these values, for the selector to match."""
    match_expressions: tuple[LabelRequirement, ...] = ()
    """Requirements on labels that must all be met for the selector to match."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        required, forbidden, allowed, denied = self._by_key
        return (
            self.match_labels.items() <= labels.items()
            and required <= labels.keys()
            and not any(
                key in forbidden or value in denied.get(key, ()) or value not in allowed.get(key, (value,))
                for key, value in labels.items()
            )
        )

    @cached_property
    def _by_key(self) -> tuple[set[str], set[str], dict[str, set[str]], dict[str, set[str]]]:
        """The requirements merged by key, so that a match takes no longer for a longer selector.

        These are the keys that must exist and must not exist, and the values that are allowed and denied.
        """
        required, forbidden = set[str](), set[str]()
        allowed: dict[str, set[str]] = {}
        denied: dict[str, set[str]] = {}
        for each in self.match_expressions:
            if each.operator == "NotIn":
                denied.setdefault(each.key, set()).update(each.values)
            else:
                (forbidden if each.operator == "DoesNotExist" else required).add(each.key)
            if each.operator == "In":
                allowed[each.key] = set(each.values) & allowed.get(each.key, set(each.values))
        return required, forbidden, allowed, denied
