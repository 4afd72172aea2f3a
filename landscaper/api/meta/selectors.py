"""Label selectors, as Kubernetes has them."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from landscaper.api.meta.base import Model, Name


class LabelRequirement(Model):
    key: Name
    """A label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How to compare it."""
    values: tuple[str, ...] = ()
    """For In and NotIn."""

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = (
            labels.get(self.key) in self.values if self.operator in ("In", "NotIn") else self.key in labels
        )
        return found == (self.operator in ("In", "Exists"))


class Selector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that must all be there."""
    match_expressions: tuple[LabelRequirement, ...] = ()
    """Further requirements."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            each.holds(labels) for each in self.match_expressions
        )
