"""Checks and evaluates `importDataMappings` and `exportDataMappings`, which are always written in Spiff."""

from collections.abc import Mapping
from typing import Any

from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.base import Json
from landscaper.api.meta.parsing import dotted
from landscaper.engine.blueprint.functions import NAMES
from landscaper.templating.spiff import rendering as spiff
from landscaper.templating.spiff.syntax import has_expressions
from landscaper.templating.spiff.values import UNDEFINED


def check_mappings(wiring: Wiring) -> None:
    both = {
        "importDataMappings": wiring.import_data_mappings,
        "exportDataMappings": wiring.export_data_mappings,
    }
    spiff.check(both, NAMES, dotted)


def mapping_results(field: str, mappings: Json, bindings: Json, functions: Mapping[str, Any]) -> Json:
    """Returns the value of each mapping by its name.

    Each mapping is evaluated as a separate document, so it can read a binding that has its own name.
    """
    results = {
        name: spiff.evaluated(raw, bindings, functions, lambda path, name=name: dotted([field, name, *path]))  # type: ignore[misc]
        for name, raw in mappings.items()
    }
    return {name: value for name, value in results.items() if value is not UNDEFINED}


def computed_names(mappings: Json) -> set[str]:
    """Returns the names of the mappings that contain expressions, and so could copy a sensitive value."""
    return {name for name, raw in mappings.items() if has_expressions(raw)}
