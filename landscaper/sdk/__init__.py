"""All that a deployer is built from. What is not named here is not public."""

from landscaper.api.base import Model as Config
from landscaper.apply.options import ApplyOptions, Export, Manifest
from landscaper.formats.errors import BadInput
from landscaper.runtime.programs import Finished, run_program
from landscaper.sdk.charts import ChartStore
from landscaper.sdk.checkouts import Checkout
from landscaper.sdk.deployer import Deployer, Exports, TryAgain
from landscaper.sdk.job import Job
from landscaper.sdk.objects import Cluster, parse_objects
from landscaper.sdk.targets import Target
from landscaper.sdk.values import parse_yaml, value_at

__all__ = [
    "ApplyOptions",
    "BadInput",
    "ChartStore",
    "Checkout",
    "Cluster",
    "Config",
    "Deployer",
    "Export",
    "Exports",
    "Finished",
    "Job",
    "Manifest",
    "Target",
    "TryAgain",
    "parse_objects",
    "parse_yaml",
    "run_program",
    "value_at",
]
