"""Loads a deployer from an entry point or a file, inspects its class, and words the errors that it raises."""

import inspect
import re
import sys
import traceback
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from landscaper.base.errors import BadInput, TryAgain
from landscaper.kube.errors import ApiError
from landscaper.sdk.deployer import Deployer

_ENTRY_POINTS = "landscaper.deployers"
_EXPECTED = (ApiError, BadInput, TryAgain)


def implements(deployer: Deployer[Any], method: str) -> bool:
    return getattr(type(deployer), method) is not getattr(Deployer, method)


def error_message(error: Exception) -> str:
    return str(error) if isinstance(error, _EXPECTED) else f"{type(error).__name__}: {error}"


def stack_of(error: Exception) -> dict[str, list[str]]:
    """Returns the stack of an unexpected error as log fields. It has code locations and no values."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return {} if isinstance(error, _EXPECTED) else {"stack": places}


def config_model(deployer: Deployer[Any]) -> type[BaseModel]:
    for cls in type(deployer).__mro__:
        for base in vars(cls).get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, BaseModel):
                    return argument
    raise TypeError(f"{type(deployer).__name__} must name a pydantic model, as in Deployer[MyConfig]")


def installed_deployers() -> list[str]:
    return sorted(entry_points(group=_ENTRY_POINTS).names)


def load_deployer(name: str) -> Deployer[Any]:
    """Loads a deployer by the name of its entry point, or from a file if the name ends in `.py`."""
    if name.endswith(".py"):
        return _defined_in(Path(name))
    for entry in entry_points(group=_ENTRY_POINTS, name=name):
        deployer: Deployer[Any] = entry.load()()
        return deployer
    raise BadInput(f'no deployer "{name}" is installed; there are: {", ".join(installed_deployers())}')


def short_name(name: str) -> str:
    """Turns the name of an entry point or file into one that is valid in the names of objects."""
    return re.sub("[^a-z0-9]+", "-", Path(name).name.removesuffix(".py").lower()).strip("-")


def _defined_in(file: Path) -> Deployer[Any]:
    spec = spec_from_file_location(f"landscaper_deployer_{file.stem}", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    own = (cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == spec.name)
    found = [cls for cls in own if issubclass(cls, Deployer) and hasattr(cls, "type")]
    if len(found) != 1:
        raise BadInput(f"{file} must define one Deployer with a `type`, but has {len(found)}")
    if missing := sorted(found[0].__abstractmethods__):
        raise BadInput(f"{file}: {found[0].__name__} lacks {' and '.join(missing)}")
    deployer: Deployer[Any] = found[0]()
    return deployer
