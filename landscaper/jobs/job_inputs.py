"""Reads the inputs of a job: the item's configuration, its Target and its state."""

from dataclasses import dataclass, field

import orjson
from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.kinds.deployitem import CONFIG_KEY, MASK_KEY, DeployItem
from landscaper.api.kinds.history import ResolvedChart
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.parsing import UnknownField, dotted, parse
from landscaper.apply.drift.wakeups import Applied
from landscaper.base.errors import BadInput
from landscaper.base.limits import is_too_deep, too_deep
from landscaper.base.masking import secret_strings
from landscaper.engine.validation.config_fields import ignored_fields, split_unknown_fields
from landscaper.formats.yaml import KeyPath
from landscaper.jobs.config_schema import config_schema
from landscaper.jobs.storage import State
from landscaper.kube.client import Client
from landscaper.kube.secrets import SecretStore
from landscaper.kube.targets import Target, read_target


@dataclass
class JobInputs:
    """The inputs of one job. An invalid configuration or Target is kept as its error until it is used.

    A job hands its inputs to the check that follows it, which can then start without an API request.
    """

    config: BaseModel | BadInput
    target: Target | BadInput
    state: State
    secrets: list[str]
    warnings: list[str]
    applied: Applied | None = None
    skips_first_check: bool = False
    """Is set by a job whose `monitor` would only call `Cluster.check_drift`, which would find nothing yet."""
    restart_needed: str = ""
    """Names the pods that the job leaves on old values."""
    has_health: bool = True
    """Is cleared by a job after which the deployer's `health` would only return None."""
    charts: dict[str, ResolvedChart] = field(default_factory=dict)
    """The charts that the job has chosen by a range, by their IDs."""
    refusals: list[str] = field(default_factory=list)
    """An error for each unknown field that must not be ignored."""
    withholds_secrets: bool = False
    """Whether the job gets placeholders for the content of Secrets and for decrypted values."""

    def require_deployable(self) -> None:
        """Raises BadInput if the configuration must not be applied.

        An unknown field stops nothing else, so an item that an older version has deployed can be uninstalled.
        """
        if isinstance(self.config, BadInput):
            raise self.config
        if self.refusals:
            raise BadInput("\n".join(self.refusals[:10]))


async def read_job_inputs(client: Client, item: DeployItem, model: type[BaseModel]) -> JobInputs:
    secrets: list[str] = []
    warnings: list[UnknownField] = []
    refusals: dict[KeyPath, str] = {}
    config: BaseModel | BadInput
    try:
        raw = item.spec.config
        if reference := item.spec.config_ref:
            raw, secrets = await read_sealed_config(client, Key(item.key.namespace, reference.name))
        if is_too_deep(raw):
            raise too_deep("config")
        config = parse(model, raw or {}, warnings, _place, sensitive=bool(reference))
        # An uninstall runs the preDelete hooks that were stored, and nobody can correct those any more.
        if item.metadata.annotations.get(names.HOOK) != f"{item.short_name} preDelete":
            _, unknown = split_unknown_fields(config_schema(model), raw or {})
            ignored = ignored_fields(item)
            refusals = {
                found.path: f"{_place(found.path)} {found.problem}"
                for found in unknown
                if found.is_refused(item.spec.type) and (found.guards_data or found.name not in ignored)
            }
    except BadInput as error:
        config = error
    target = await target_of(client, item)
    secrets = [*secrets, *secrets_of(target)]
    shown: list[str] = [warning for warning in warnings if warning.path not in refusals]
    return JobInputs(config, target, State(client, item.key), secrets, shown, refusals=[*refusals.values()])


def _place(path: KeyPath) -> str:
    return dotted(["config", *path])


async def read_sealed_config(client: Client, key: Key) -> tuple[Json, list[str]]:
    """Returns the configuration of a sealed item, and the strings to mask in its messages.

    An item is sealed if its configuration is sensitive, and is therefore in a Secret that `configRef` names.
    """
    keys = await SecretStore(client, key.namespace).read(key.name) or {}
    try:
        return orjson.loads(keys[CONFIG_KEY]), orjson.loads(keys.get(MASK_KEY, b"[]"))
    except (KeyError, ValueError):
        raise BadInput(f'the Secret "{key.name}" does not hold the configuration') from None


async def target_of(client: Client, item: DeployItem) -> Target | BadInput:
    if not (reference := item.spec.target):
        return BadInput("the item has no target")
    if reference.namespace not in ("", item.key.namespace):
        return BadInput(f'its Target must be in the namespace "{item.key.namespace}", like the item')
    try:
        return await read_target(client, Key(item.key.namespace, reference.name))
    except BadInput as error:
        return error


def secrets_of(target: Target | BadInput) -> list[str]:
    """Returns the strings to mask. In a Target that is not a cluster, any string may be a credential."""
    if isinstance(target, BadInput) or target.type == names.KUBERNETES_CLUSTER:
        return []
    return secret_strings(target.content)
