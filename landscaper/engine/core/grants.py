"""Decides whether an import may cross from one namespace into another."""

from landscaper.api.builtin import Namespace
from landscaper.api.kinds.export_grant import ExportGrant
from landscaper.api.meta.base import Key
from landscaper.engine.core.landscape import View
from landscaper.engine.core.slots import Slot


def is_granted(view: View, slot: Slot, importer: Key) -> bool:
    """Without a grant there is no edge in the graph, so neither side learns anything of the other."""
    if slot.key.namespace == importer.namespace:
        return True
    grants = view.find(ExportGrant, "in", slot.key.namespace)
    namespace = view.get(Namespace, Key("", importer.namespace))
    labels = namespace.metadata.labels if namespace else {"kubernetes.io/metadata.name": importer.namespace}
    return any(
        slot.key.name in each.spec.object_names and each.spec.to.namespace_selector.matches(labels)
        for each in grants
    )
