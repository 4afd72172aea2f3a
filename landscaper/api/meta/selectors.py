"""Label selectors, with the same fields and meaning as in Kubernetes."""

from collections.abc import Mapping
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

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = (
            labels.get(self.key) in self.values if self.operator in ("In", "NotIn") else self.key in labels
        )
        return found == (self.operator in ("In", "Exists"))


class Selector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be present, with these values, for the selector to match."""
    match_expressions: tuple[LabelRequirement, ...] = ()
    """Requirements on labels that must all be met for the selector to match."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            each.matches(labels) for each in self.match_expressions
        )
