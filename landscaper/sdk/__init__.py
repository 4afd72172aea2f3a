"""The public API for writing a deployer. Only the names that are exported here are public.

A deployer installs the DeployItems of one type. A job is one request from the core controller to apply, prune
or uninstall one item. Subclass `Deployer` (in `deployer`), whose methods receive a `Job` (in `job`), a
`MonitorJob` (in `monitor_job`) or a `PreviewJob` (in `preview_job`).

A job reads its Target (`targets`), fetches its files (`checkouts`, `charts`, `values`) and other inputs
(`references`), builds Kubernetes objects (`kustomize`, `substitution`), applies them (`objects`, `flux`), and
keeps its state in the management cluster (`storage`, `management`, `terraform_state`, `archives`). It can
also work in `pods`. The private packages, whose names start with `_`, run all this.

The process may die at any line, and the job then runs again. Every method must be safe to repeat.
"""

from landscaper.api.kinds.deployitem import ContinuousReconcile
from landscaper.api.meta.base import Config, Duration, GuardsData
from landscaper.apply.model.options import ApplyOptions, Export, Manifest
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.errors import BadInput
from landscaper.runtime.lasting_program import LastingProgram
from landscaper.runtime.programs import Finished, run_program
from landscaper.sdk._pods.manifest import Container
from landscaper.sdk._pods.session import PodLost
from landscaper.sdk._terraform.state_file import StateFile
from landscaper.sdk.archives import Archives
from landscaper.sdk.charts import ChartStore
from landscaper.sdk.checkouts import Checkout, pack_archive, unpack_archive
from landscaper.sdk.components import ComponentStore
from landscaper.sdk.deployer import Deployer, Exports, TryAgain
from landscaper.sdk.flux import FluxObject
from landscaper.sdk.job import Job
from landscaper.sdk.kustomize import BuildOptions, Kustomize
from landscaper.sdk.monitor_job import MonitorJob
from landscaper.sdk.objects import Cluster
from landscaper.sdk.pod import Pod
from landscaper.sdk.pods import Pods
from landscaper.sdk.preview_job import Change, Preview, PreviewJob
from landscaper.sdk.references import Reference, References
from landscaper.sdk.substitution import Substitution
from landscaper.sdk.targets import Target
from landscaper.sdk.terraform_state import StateNotStored, TerraformState
from landscaper.sdk.values import parse_objects, parse_yaml, refuse_ciphertext_in, value_at
from landscaper.sources.blueprint_folders import blueprint_path

__all__ = [
    "UNKNOWN",
    "ApplyOptions",
    "Archives",
    "BadInput",
    "BuildOptions",
    "Change",
    "ChartStore",
    "Checkout",
    "Cluster",
    "ComponentStore",
    "Config",
    "Container",
    "ContinuousReconcile",
    "Deployer",
    "Duration",
    "Export",
    "Exports",
    "Finished",
    "FluxObject",
    "GuardsData",
    "Job",
    "Kustomize",
    "LastingProgram",
    "Manifest",
    "MonitorJob",
    "Pod",
    "PodLost",
    "Pods",
    "Preview",
    "PreviewJob",
    "Reference",
    "References",
    "StateFile",
    "StateNotStored",
    "Substitution",
    "Target",
    "TerraformState",
    "TryAgain",
    "blueprint_path",
    "pack_archive",
    "parse_objects",
    "parse_yaml",
    "refuse_ciphertext_in",
    "run_program",
    "unpack_archive",
    "value_at",
]
