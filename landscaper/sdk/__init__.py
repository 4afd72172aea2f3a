"""All that a deployer is built from. What is not named here is not public."""

from landscaper.api.base import Model as Config
from landscaper.apply.options import ApplyOptions, Manifest
from landscaper.formats.errors import BadInput
from landscaper.sdk.deployer import Deployer, Exports
from landscaper.sdk.job import Job
from landscaper.sdk.objects import apply_objects, delete_objects, prune_objects
from landscaper.sdk.targets import Target

__all__ = [
    "ApplyOptions",
    "BadInput",
    "Config",
    "Deployer",
    "Exports",
    "Job",
    "Manifest",
    "Target",
    "apply_objects",
    "delete_objects",
    "prune_objects",
]
