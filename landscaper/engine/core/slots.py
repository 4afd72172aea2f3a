"""Where an Installation's imports and exports live."""

from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key


class Slot(NamedTuple):
    """A DataObject or Target, which need not exist."""

    model: type[DataObject] | type[Target]
    key: Key

    def __str__(self) -> str:
        return f"{self.model.kind.name}/{self.key.name}"


def slot_for(installation: Installation, model: type[DataObject] | type[Target], key: str) -> Slot:
    name = names.data_object_name(names.scope_of(installation.parent), key)
    return Slot(model, Key(installation.metadata.namespace, name))


def imported_slots(installation: Installation) -> dict[Slot, str]:
    """Each with its key."""
    imports = installation.spec.imports
    data = {slot_for(installation, DataObject, i.data_ref): i.data_ref for i in imports.data if i.data_ref}
    return data | {slot_for(installation, Target, key): key for i in imports.targets for key in i.keys}


def exported_slots(installation: Installation) -> dict[Slot, str]:
    """Each with its key."""
    exports = installation.spec.exports
    data = {slot_for(installation, DataObject, e.data_ref): e.data_ref for e in exports.data}
    return data | {slot_for(installation, Target, e.target): e.target for e in exports.targets if e.target}
