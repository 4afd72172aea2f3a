"""All that a deployer is built from. What is not named here is not public."""

from landscaper.api.meta.base import Config, Duration
from landscaper.apply.model.options import ApplyOptions, Export, Manifest
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.errors import BadInput
from landscaper.runtime.programs import Finished, run_program
from landscaper.sdk.charts import ChartStore
from landscaper.sdk.checkouts import Checkout
from landscaper.sdk.deployer import Deployer, Exports, TryAgain
from landscaper.sdk.job import Job
from landscaper.sdk.monitor_job import MonitorJob
from landscaper.sdk.objects import Cluster, parse_objects
from landscaper.sdk.preview_job import Change, Preview, PreviewJob
from landscaper.sdk.targets import Target
from landscaper.sdk.values import parse_yaml, value_at

__all__ = [
    "UNKNOWN",
    "ApplyOptions",
    "BadInput",
    "Change",
    "ChartStore",
    "Checkout",
    "Cluster",
    "Config",
    "Deployer",
    "Duration",
    "Export",
    "Exports",
    "Finished",
    "Job",
    "Manifest",
    "MonitorJob",
    "Preview",
    "PreviewJob",
    "Target",
    "TryAgain",
    "parse_objects",
    "parse_yaml",
    "run_program",
    "value_at",
]
