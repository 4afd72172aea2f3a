"""Expands `forward`, the short form that wires a sub-Installation by names alone."""

from collections.abc import Sequence

from landscaper.api.files.blueprint import InstallationTemplate, Port
from landscaper.api.kinds.wiring import DataExport, DataImport, Exports, Imports, TargetExport, TargetImport
from landscaper.formats.errors import BadInput


def expanded(
    templates: Sequence[InstallationTemplate],
    ports: Sequence[Port],
    others: Sequence[InstallationTemplate] = (),
) -> list[InstallationTemplate]:
    """`ports` are the parent's imports and exports, and `others` are siblings that were expanded before.

    A name stands for a Target if the parent declares it so, or if a sibling exports a Target under it.
    """
    types = {export.target: "target" for each in (*templates, *others) for export in each.exports.targets}
    types |= {port.name: port.port_type for port in ports}
    return [
        _expanded(each, types) if each.forward.imports or each.forward.exports else each for each in templates
    ]


def _expanded(template: InstallationTemplate, types: dict[str, str]) -> InstallationTemplate:
    imports, exports, forward = template.imports, template.exports, template.forward
    given = {
        *template.values,
        *(each.name for each in imports.data),
        *(each.name for each in imports.targets),
    }
    if twice := sorted(given.intersection(forward.imports)):
        raise BadInput(
            f'sub-Installation "{template.name}" forwards "{twice[0]}", and also gives it otherwise'
        )
    fields = {"target": "target", "targetList": "target_list_ref", "targetMap": "target_map_ref"}
    data = (DataImport(name=name, data_ref=name) for name in forward.imports if types.get(name) not in fields)
    targets = (
        TargetImport.model_validate({"name": name, fields[types[name]]: name})
        for name in forward.imports
        if types.get(name) in fields
    )
    values = (DataExport(name=name, data_ref=name) for name in forward.exports if types.get(name) != "target")
    clusters = (
        TargetExport(name=name, target=name) for name in forward.exports if types.get(name) == "target"
    )
    return template.replace(
        imports=Imports(data=(*imports.data, *data), targets=(*imports.targets, *targets)),
        exports=Exports(data=(*exports.data, *values), targets=(*exports.targets, *clusters)),
    )
