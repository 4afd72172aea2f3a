"""Tests that the models accept every field of Gardener Landscaper's CRDs."""

from landscaper.api import crds
from landscaper.formats import yaml


def unaccepted(theirs, ours, path):
    if ours.get("x-kubernetes-preserve-unknown-fields") and "properties" not in ours:
        return
    if "type" in theirs and theirs["type"] != ours.get("type"):
        yield f"{path} has another type"
    if set(ours.get("required", ())) - set(theirs.get("required", ())):
        yield f"{path} requires more"
    for name, field in theirs.get("properties", {}).items():
        if name in ours.get("properties", {}):
            yield from unaccepted(field, ours["properties"][name], f"{path}.{name}")
        else:
            yield f"{path}.{name} is missing"
    for keyword in ("items", "additionalProperties"):
        if isinstance(theirs.get(keyword), dict):
            yield from unaccepted(theirs[keyword], ours.get(keyword, {}), f"{path}[]")


def test_every_field_of_landscapers_kinds_is_accepted(corpus):
    upstream = [yaml.load(file.read_text())["spec"] for file in (corpus / "landscaper-crds").glob("*.yaml")]
    schemas = {spec["names"]["kind"]: spec["versions"][0]["schema"]["openAPIV3Schema"] for spec in upstream}
    shared = [model for model in crds.KINDS if model.kind.name in schemas]
    assert len(shared) >= 5
    assert [
        problem
        for model in shared
        for problem in unaccepted(schemas[model.kind.name], crds.schema_of(model), model.kind.name)
    ] == []
