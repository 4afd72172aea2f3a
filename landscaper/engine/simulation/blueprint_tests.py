"""Runs one test of a blueprint offline, for `landscaper test`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from landscaper.api import names
from landscaper.api.files.blueprint_test import BlueprintTest, Expectation
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.status import Phase
from landscaper.engine.blueprint.loader import load_blueprint
from landscaper.engine.inputs.stored_values import value_of
from landscaper.engine.simulation.offline import OfflineRenderer
from landscaper.formats import jsonpath
from landscaper.formats.diff import differences
from landscaper.formats.errors import BadInput, shortened, suggestion
from landscaper.formats.folders import Folder
from landscaper.formats.yaml import as_text

_ROOT = Key("default", "test")


def failures_of(
    test: BlueprintTest, folder: Folder, call: Callable[[Callable[[Any], Any], Any], Any]
) -> list[str]:
    """Returns what is not as the test expects. `call` runs templates, as in `render_offline`."""
    ports = call(_ports, folder)
    if isinstance(ports, BadInput):
        return [str(ports)]
    given = {f"{_ROOT.name}/{path}": exports for path, exports in test.item_exports.items()}
    needs_exports = bool(given) or any(each.export for each in test.expect)
    renderer = OfflineRenderer(call, item_exports=given if needs_exports else None)
    result = renderer.run(list(_objects(test, folder, *ports)))
    root = result.landscape.stores[Installation].objects[_ROOT]
    errors = result.errors or [root.status.message] * (root.status.phase != Phase.SUCCEEDED)
    errors = [each.removeprefix(f"{_ROOT.name}: ").removeprefix(f"{_ROOT.name}/") for each in errors]
    if test.fails:
        if any(test.fails in each for each in errors):
            return []
        return [
            f'it should fail with "{test.fails}", but '
            + (f"fails with: {errors[0]}" if errors else "succeeds")
        ]
    items = {path.removeprefix(f"{_ROOT.name}/"): spec for path, spec in renderer.specs.items()}
    published = {each.name: each for model in (DataObject, Target) for each in renderer.cluster.all(model)}
    exports = {
        name: renderer.cluster.query(partial(value_of, stored=stored)).content
        for name in ports[1]
        if (stored := published.get(names.data_object_name("", f"export-{name}")))
    }
    unknown = [
        f'itemExports: there is no item "{each}"{suggestion(each, items)}'
        for each in test.item_exports
        if each not in items
    ]
    return (
        errors or unknown or [problem for each in test.expect for problem in _problems(each, items, exports)]
    )


def _ports(folder: Folder) -> tuple[dict[str, tuple[str, bool]], dict[str, str]]:
    """Returns each import's type and whether it is required, and each export's type."""
    definition = load_blueprint(folder, "").definition
    imports: dict[str, tuple[str, bool]] = {
        port.name: (port.port_type, port.required) for port in definition.imports
    }
    return imports, {port.name: port.port_type for port in definition.exports}


def _objects(
    test: BlueprintTest, folder: Folder, imports: dict[str, tuple[str, bool]], exports: dict[str, str]
) -> Iterator[Json]:
    """Yields an Installation of the blueprint. The Targets that it requires become placeholders."""
    shapes: dict[str, Callable[[str], Json]] = {
        "target": lambda key: {"target": key},
        "targetList": lambda key: {"targets": [key]},
        "targetMap": lambda key: {"targetMap": {key: key}},
    }
    targets = [
        {"name": name} | shapes[kind](name)
        for name, (kind, required) in imports.items()
        if kind in shapes and required
    ]
    spec = {
        "blueprint": {"inline": {"filesystem": folder.to_inline()}},
        "values": test.values,
        "imports": {"targets": targets},
        "exports": {
            "data": [
                {"name": name, "dataRef": f"export-{name}"}
                for name, kind in exports.items()
                if kind == "data"
            ],
            "targets": [
                {"name": name, "target": f"export-{name}"} for name, kind in exports.items() if kind != "data"
            ],
        },
    }
    yield {
        "apiVersion": names.API_VERSION,
        "kind": Installation.kind.name,
        "metadata": _ROOT._asdict(),
        "spec": spec,
    }


def _problems(expected: Expectation, items: Json, exports: Json) -> Iterator[str]:
    kind, name, known = (
        ("item", expected.item, items) if expected.item else ("export", expected.export, exports)
    )
    place = f'{kind} "{name}"' + f" at {expected.json_path}" * bool(expected.json_path)
    try:
        found = jsonpath.find_one(expected.json_path or ".", known[name])
    except LookupError:
        if not expected.absent:
            yield f"{place} does not exist" + (suggestion(name, known) if name not in known else "")
        return
    if expected.absent:
        yield f"{place} should not exist"
    elif found != expected.equals or any(differences(found, expected.equals)):
        shown = (shortened(as_text([each])[1:-1], 500) for each in (found, expected.equals))
        yield "{} is {}, not {}".format(place, *shown)
