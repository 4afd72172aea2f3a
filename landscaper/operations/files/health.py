"""Judges the health of the objects in files, without a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.health.checks import by_expressions, rule_for
from landscaper.apply.health.judge import group_and_kind, judge
from landscaper.apply.model.options import CelCheck
from landscaper.base.errors import BadInput, located
from landscaper.base.values import map_at
from landscaper.formats import yaml
from landscaper.operations.files.objects import files_at, text_of


def health_of_files(
    paths: Sequence[str], recursive: bool, rules: Sequence[CelCheck], use_rules: bool
) -> list[Json]:
    """Returns a row for each object, in the order of the files. The CRDs among them serve the others."""
    objects = list(_objects(paths, recursive))
    if not objects:
        raise BadInput(f"there are no objects in {', '.join(paths)}")
    crds = {
        (str(map_at(obj, "spec").get("group")), str(map_at(obj, "spec", "names").get("kind"))): obj
        for obj in objects
        if group_and_kind(obj) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }
    rows = []
    for obj in objects:
        rule = rule_for(obj, rules)
        with located("--rules"):
            verdict = by_expressions((rule, obj, {})) if rule else None
        verdict = verdict or judge(obj, crds.get(group_and_kind(obj)), use_rules)
        name = str(map_at(obj, "metadata").get("name") or "")
        rows.append(
            {"kind": obj["kind"], "name": name, "health": verdict.state.value, "message": verdict.message}
        )
    return rows


def _objects(paths: Iterable[str], recursive: bool) -> Iterator[Json]:
    for file in (file for path in paths for file in files_at(path, recursive)):
        name, text = text_of(file)
        with located(name):
            documents = list(yaml.documents(text))
        for document in documents:
            yield from _unpacked(document.value, f"{name}:{document.line}")


def _unpacked(value: Any, place: str) -> Iterator[Json]:
    if isinstance(value, list):
        for entry in value:
            yield from _unpacked(entry, place)
    elif not all(isinstance(map_at(value).get(field), str) for field in ("apiVersion", "kind")):
        raise BadInput(f"{place}: an object needs an apiVersion and a kind")
    elif value["kind"].endswith("List") and "items" in value:
        yield from _unpacked(value["items"] or [], place)
    else:
        yield value
