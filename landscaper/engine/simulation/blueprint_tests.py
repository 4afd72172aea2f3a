"""Runs one test of a blueprint offline, for `landscaper test`."""

from collections.abc import Iterator
from functools import partial

from landscaper.api import names
from landscaper.api.files.blueprint_test import BlueprintTest, Expectation
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput, shortened, suggestion
from landscaper.base.values import as_text
from landscaper.engine.blueprint.placeholders import Stubs, stubs_for
from landscaper.engine.inputs.stored_values import value_of
from landscaper.engine.simulation.offline import OfflineRenderer, RunTemplates
from landscaper.formats import jsonpath
from landscaper.formats.diff import differences
from landscaper.formats.folders import Folder

_ROOT = Key("default", "test")


def failures_of(test: BlueprintTest, folder: Folder, call: RunTemplates) -> list[str]:
    """Returns what is not as the test expects."""
    stubs = call(stubs_for, (folder, _ROOT.name, ""))
    if isinstance(stubs, BadInput):
        return [str(stubs)]
    given = {f"{_ROOT.name}/{path}": exports for path, exports in test.item_exports.items()}
    needs_exports = bool(given) or any(each.export for each in test.expect)
    renderer = OfflineRenderer(call, item_exports=given if needs_exports else None)
    result = renderer.run([_installation(test, folder, stubs)])
    root = result.landscape.stores[Installation].objects[_ROOT]
    errors = result.errors or ([] if root.status.phase == Phase.SUCCEEDED else [root.status.message])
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
        for name in (entry["name"] for entries in stubs.exports.values() for entry in entries)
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


def _installation(test: BlueprintTest, folder: Folder, stubs: Stubs) -> Json:
    """Returns an Installation of the blueprint. The Targets that it requires become placeholders."""
    data, targets = ([entry["name"] for entry in stubs.exports.get(kind, ())] for kind in ("data", "targets"))
    spec = {
        "blueprint": {"inline": {"filesystem": folder.to_inline()}},
        "values": test.values,
        "imports": {"targets": stubs.targets},
        "exports": {
            "data": [{"name": name, "dataRef": f"export-{name}"} for name in data],
            "targets": [{"name": name, "target": f"export-{name}"} for name in targets],
        },
    }
    return Installation.manifest(_ROOT, spec=spec)


def _problems(expected: Expectation, items: Json, exports: Json) -> Iterator[str]:
    kind, name, known = (
        ("item", expected.item, items) if expected.item else ("export", expected.export, exports)
    )
    place = f'{kind} "{name}"' + (f" at {expected.json_path}" if expected.json_path else "")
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
