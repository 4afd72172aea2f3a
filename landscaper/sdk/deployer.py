"""Defines the base class of deployers, and loads them from entry points or files."""

import inspect
import re
import sys
import traceback
from abc import ABC, abstractmethod
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, ClassVar, Generic, get_args

from pydantic import BaseModel

from landscaper import __version__
from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError
from landscaper.sdk.job import C, Job
from landscaper.sdk.monitor_job import MonitorJob
from landscaper.sdk.preview_job import Preview, PreviewJob

Exports = dict[str, Any]

_ENTRY_POINTS = "landscaper.deployers"


class TryAgain(Exception):
    """An expected failure that may be temporary. Its message is shown while the job is retried."""


_EXPECTED = (ApiError, BadInput, TryAgain)


class Deployer(ABC, Generic[C]):
    """The base class of deployers. Its type argument is the pydantic model of an item's `config`.

    Each method may run again after a crash or an error, so it must be safe to repeat. BadInput fails the job
    at once. Any other exception is retried until the item's timeout.
    """

    type: ClassVar[str]
    version: ClassVar[str] = __version__
    defers_pickup: ClassVar[bool] = False
    """Set this if most jobs end within three seconds. They then need one status write in place of three."""

    @abstractmethod
    async def apply(self, job: Job[C]) -> Exports | None:
        """Makes the target match the configuration, and returns once it is ready."""

    @abstractmethod
    async def delete(self, job: Job[C]) -> None:
        """Removes what `apply` made, and returns once it is gone."""

    async def prune(self, job: Job[C]) -> None:
        """Removes the objects that `apply` left in place because `job.defer_prune()` returned True."""

    async def abort(self, job: Job[C]) -> None:
        """Stops work that goes on outside this process, after a job has timed out or been interrupted.

        It is not called on a shutdown, since the next process goes on with the job. It may take two minutes.
        """

    async def roll_back(self, job: Job[C]) -> str | None:
        """Undoes an `apply` that has failed or timed out, but not one that was interrupted.

        It gets the item's timeout anew. The job fails either way, and the returned text joins its message.
        """
        return None

    async def monitor(self, job: MonitorJob[C]) -> bool | None:
        """Checks for drift after a job has succeeded, until it is cancelled.

        Return True to be called again.
        """
        return False

    async def preview(self, job: PreviewJob[C]) -> Preview | None:
        """Returns what `apply` would do, and changes nothing. None means that there is no preview."""
        return None

    async def preview_delete(self, job: PreviewJob[C]) -> Preview | None:
        """Returns what `delete` would do, and changes nothing. None means that there is no preview."""
        return None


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
    own = (each for _, each in inspect.getmembers(module, inspect.isclass) if each.__module__ == spec.name)
    found = [each for each in own if issubclass(each, Deployer) and hasattr(each, "type")]
    if len(found) != 1:
        raise BadInput(f"{file} must define one Deployer with a `type`, but has {len(found)}")
    if missing := sorted(found[0].__abstractmethods__):
        raise BadInput(f"{file}: {found[0].__name__} lacks {' and '.join(missing)}")
    deployer: Deployer[Any] = found[0]()
    return deployer
