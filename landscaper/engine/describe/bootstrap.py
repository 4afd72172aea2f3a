"""Follows the root `bootstrap` to the roots, Fleets and Modules that it keeps equal to a folder in git."""

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel, View


def applied_by(view: View, root: TopLevel | None) -> list[TopLevel]:
    if not isinstance(root, Installation) or names.BOOTSTRAP not in root.metadata.labels:
        return []
    found: list[TopLevel] = [
        each
        for item in view.owned(DeployItem, root)
        for model in TOP_LEVEL_KINDS
        for each in view.find(model, "applied by", str(item.key))
    ]
    return sorted(
        (each for each in found if names.BOOTSTRAP not in each.metadata.labels), key=lambda each: each.key
    )
