"""The public API for writing a deployer, as docs/guides/writing-a-deployer.md shows it.

A deployer installs the DeployItems of one type. A job is one request from the core controller to apply, prune
or uninstall one item. Subclass `Deployer`, whose methods receive a `Job`, a `MonitorJob` or a `PreviewJob`.
`Cluster` applies Kubernetes objects for a job.

The process may die at any line, and the job then runs again. Every method must be safe to repeat.

The work is done in the packages from which these names come, and `landscaper.deployer` calls the methods.
Built-in deployers may use more of the former. For others, only the names in `__all__` are public.
"""

from landscaper.api.meta.base import Config, GuardsData
from landscaper.apply.drift.trouble import Problem
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.base.errors import BadInput, NotYet, TryAgain
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.manifests import parse_objects, parse_yaml, refuse_ciphertext_in, value_at
from landscaper.jobs.archives import Archives
from landscaper.jobs.charts import ChartStore
from landscaper.jobs.components import ComponentStore
from landscaper.jobs.job import Job
from landscaper.jobs.pods import Pods
from landscaper.jobs.preview import Change, Preview, PreviewJob
from landscaper.kube.targets import Target
from landscaper.pods.pod import Pod
from landscaper.pods.session import PodLost
from landscaper.runtime.lasting_program import LastingProgram
from landscaper.runtime.programs import Finished, run_program
from landscaper.sdk.cluster import Cluster
from landscaper.sdk.deployer import Deployer, Exports
from landscaper.sdk.monitor_job import MonitorJob
from landscaper.sources.build.checkouts import Checkout, pack_archive, unpack_archive
from landscaper.tfstate.state_file import StateFile
from landscaper.tfstate.store import StateNotStored, TerraformState

__all__ = [
    "UNKNOWN",
    "ApplyOptions",
    "Archives",
    "BadInput",
    "Change",
    "ChartStore",
    "Checkout",
    "Cluster",
    "ComponentStore",
    "Config",
    "Deployer",
    "Exports",
    "Finished",
    "GuardsData",
    "Job",
    "LastingProgram",
    "Manifest",
    "MonitorJob",
    "NotYet",
    "Pod",
    "PodLost",
    "Pods",
    "Preview",
    "PreviewJob",
    "Problem",
    "StateFile",
    "StateNotStored",
    "Target",
    "TerraformState",
    "TryAgain",
    "pack_archive",
    "parse_objects",
    "parse_yaml",
    "refuse_ciphertext_in",
    "run_program",
    "unpack_archive",
    "value_at",
]
