"""Lists everything that users' programs and files may rely on, one fact on each line.

An addition only adds lines, so a missing line means a breaking change.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from typing import Any

import click
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

import landscaper
from landscaper import sdk, testing
from landscaper.api import crds, names
from landscaper.controllers.metrics import ObjectCollector
from landscaper.engine.core.landscape import Landscape
from landscaper.formats import yaml
from landscaper.runtime.bundled import bundled
from landscaper.runtime.shards import Shard
from landscaper.sdk.management import Management
from landscaper.sdk.storage import State
from scripts.command_reference import commands
from scripts.field_reference import documented_models, fields_of

# Users get instances of these from the SDK or a fixture, and never construct one.
_HANDED_OUT = (sdk.Job, sdk.Cluster, sdk.StateFile, sdk.TerraformState, Management, State)
# A program that passes an option because it had to keeps working when the option becomes optional.
_NO_LONGER_REQUIRED = {(command, "paths") for command in ("apply", "plan", "render", "validate")}


def surface() -> set[str]:
    values = yaml.load((bundled("deploy/chart") / "values.yaml").read_text())
    return {*_kinds(), *_fields(), *_commands(), *_python(), *_metrics(), *_chart_values(values, "")}


def _kinds() -> Iterator[str]:
    for model in crds.KINDS:
        yield from (f"kind {model.kind.name} {name}" for name in (model.kind.plural, *model.short_names))
    for value in vars(names).values():
        if isinstance(value, str) and names.GROUP in value and " " not in value:
            yield f"name {value}"


def _fields() -> Iterator[str]:
    for title, model in documented_models().items():
        for field in fields_of(model):
            place = f"field {title}: {field.path}"
            yield f"{place} {field.type}" + " required" * field.required
            yield from (f"{place} = {choice}" for choice in field.choices)


def _commands() -> Iterator[str]:
    for ctx in commands():
        yield (place := f"command {ctx.command_path}")
        for parameter in ctx.command.params:
            is_option = isinstance(parameter, click.Option)
            spellings = [*parameter.opts, *parameter.secondary_opts] if is_option else ["ARGUMENT"]
            yield from (f"{place} {each}" + " required" * parameter.required for each in spellings)
            if (ctx.command_path.partition(" ")[2], parameter.name) in _NO_LONGER_REQUIRED:
                yield from (f"{place} {each} required" for each in spellings)
            choices = getattr(parameter.type, "choices", ())
            yield from (f"{place} {each} = {choice}" for each in spellings for choice in choices)


def _python() -> Iterator[str]:
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (sdk, testing)
        for name in module.__all__
    }
    for place, value in (public | {"job.management": Management, "job.state": State}).items():
        yield f"python {place}"
        if value is testing.ControlPlane:
            yield from (
                f"python {place}.{name}"
                for name in ("kubeconfig", "folder", "tools")
                if name in value.__annotations__ or hasattr(value, name)
            )
        elif inspect.isclass(value):
            yield from _members(place, value)
        elif inspect.isfunction(value):
            yield from _parameters(place, value)


def _members(place: str, cls: Any) -> Iterator[str]:
    ours = [base for base in cls.__mro__ if base.__module__.startswith("landscaper.")]
    if issubclass(cls, BaseModel):
        yield from (f"python {place}.{name}" for name in cls.model_fields)
        return
    if not issubclass(cls, (*_HANDED_OUT, Exception, sdk.Deployer)):
        yield from _parameters(place, cls)
    attributes = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for base in ours:
        attributes += re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base))
        attributes += [*vars(base), *inspect.get_annotations(base)]
    for name in (each for each in attributes if not each.startswith("_")):
        yield f"python {place}.{name}"
        if inspect.isroutine(member := getattr(cls, name, None)):
            yield from _parameters(f"{place}.{name}", member)


def _parameters(place: str, function: Any) -> Iterator[str]:
    parameters = list(inspect.signature(function).parameters.values())
    needed = ", ".join(each.name for each in parameters if each.default is each.empty)
    yield f"python {place}({needed})" + " async" * inspect.iscoroutinefunction(function)
    for position, each in enumerate(parameters):
        if each.default is not each.empty:
            yield f"python {place} takes {each.name}" + f" at {position}" * (each.kind != each.KEYWORD_ONLY)


def _metrics() -> Iterator[str]:
    found = [
        (family.name, family.type, family.samples[0].labels)
        for family in ObjectCollector(Landscape(), Shard()).collect()
    ]
    for module in pkgutil.walk_packages(landscaper.__path__, "landscaper."):
        members = (
            () if module.name.endswith("__main__") else vars(importlib.import_module(module.name)).values()
        )
        for metric in (each for each in members if isinstance(each, MetricWrapperBase)):
            found += [(family.name, family.type, metric._labelnames) for family in metric.describe()]
    for name, kind, labels in found:
        yield f"metric {name} {kind}"
        yield from (f"metric {name} by {label}" for label in labels)


def _chart_values(values: Any, prefix: str) -> Iterator[str]:
    for name, value in values.items() if isinstance(values, dict) else ():
        yield f"chart {prefix}{name}"
        yield from _chart_values(value, f"{prefix}{name}.")
