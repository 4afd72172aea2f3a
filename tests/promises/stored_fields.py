"""Finds the fields of the kinds and of the stored Secrets that no object of a recording uses."""

import json
from typing import get_args

from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.api.crds import KINDS
from landscaper.api.kinds.generator import FoundPath, Listing
from landscaper.api.kinds.managed_resources import ManagedResources
from landscaper.api.meta.base import ObjectMeta
from landscaper.apply.model.inventory import Inventory
from landscaper.engine.fleet.revisions.kept import _Stored
from landscaper.engine.inputs.snapshots import SNAPSHOT_KEY, Snapshot
from landscaper.formats.compression import unpacked
from landscaper.jobs.job_log import StoredLogs
from landscaper.tfstate.layout import Version
from landscaper_deployers.common.argo_sync import Sync
from landscaper_deployers.container.deployer import Record
from landscaper_deployers.helm.release import Release

_IN_SECRETS = Snapshot, Inventory, Release, Version, StoredLogs, Record, _Stored, Listing, FoundPath, Sync


def unused_fields(objects):
    """Returns the names of the unused fields by model, and the number of all fields."""
    used = {field for obj in objects for stored in _parsed(obj) for field in _set_in(stored)}
    models = {}
    for model in (*KINDS, *_IN_SECRETS, ManagedResources):
        _collect(model, models)
    fields = {
        (_declared_by(model, name), name)
        for model in models
        for name, field in model.model_fields.items()
        if not field.exclude and model is not ObjectMeta
    }
    unused = {}
    for model, name in sorted(fields - used):
        unused.setdefault(model, []).append(name)
    return unused, len(fields)


def stored_in(obj):
    """Yields what an object holds beyond the fields of its CRD, each with the model that reads it."""
    status = obj.get("status", {}).get("providerStatus", {})
    if "managedResources" in status:
        yield ManagedResources, {name: status[name] for name in status if "resource" in name.lower()}
    if obj["kind"] != "Secret":
        return
    data, metadata = content_of(obj), obj["metadata"]
    if SNAPSHOT_KEY in data:
        yield Snapshot, unpacked(data[SNAPSHOT_KEY])
    elif "template" in data:
        yield _Stored, unpacked(data["template"])
    elif "listing" in data:
        yield Listing, unpacked(data["listing"])
    elif "paths" in data:
        yield from ((FoundPath, found) for found in unpacked(data["paths"]))
    elif versions := metadata.get("annotations", {}).get(names.STATE_VERSIONS):
        yield from ((Version, version) for version in json.loads(versions)["kept"])
    elif names.LOGS in metadata.get("labels", {}):
        yield StoredLogs, unpacked(data["logs"])
    elif "state" in data and "cluster" in (state := unpacked(data["state"])):
        yield Inventory, state
        if release := state.get("notes", {}).get("release"):
            yield Release, release
        if sync := state.get("notes", {}).get("sync"):
            yield Sync, sync


def _parsed(obj):
    yield from (model.model_validate(obj) for model in KINDS if model.kind.name == obj["kind"])
    yield from (model.model_validate(content) for model, content in stored_in(obj))


def _set_in(value):
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            yield _declared_by(type(value), name), name
            yield from _set_in(getattr(value, name))
    elif isinstance(value, dict | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _set_in(inner)


def _declared_by(model, name):
    return next(base for base in model.__mro__ if name in base.__annotations__).__name__


def _collect(annotation, models):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation not in models:
        annotation.model_rebuild()
        models[annotation] = None
        for field in annotation.model_fields.values():
            _collect(field.annotation, models)
    for argument in get_args(annotation):
        _collect(argument, models)
