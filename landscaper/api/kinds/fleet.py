"""Fleet: one Installation for each of many Targets or entries, changed wave by wave."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field, WithJsonSchema

from landscaper.api.kinds.installation import InstallationSpec
from landscaper.api.meta.base import Duration, Json, Model, Resource, ShortName, our_kind, validation_rules
from landscaper.api.meta.causes import Cause
from landscaper.api.meta.selectors import Selector
from landscaper.api.meta.status import READY_COLUMNS, Approval, ReadyStatus

_NOT_IN_TEMPLATE = "has no place in a template; see the Fleet's own fields"
LAST_WAVE = "rest"


def _checked_share(given: int | str) -> int | str:
    number = (
        given
        if isinstance(given, int)
        else int(given[:-1])
        if given[:-1].isdigit() and given[-1] == "%"
        else 0
    )
    if number < 1 or (isinstance(given, str) and number > 100):
        raise ValueError("give a number from 1, or a share like 25%")
    return given


Share = Annotated[
    int | str,
    AfterValidator(_checked_share),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$"}),
]
WaveState = Literal["Waiting", "Scheduled", "WaitingForApproval", "Progressing", "Soaking", "Failed", "Done"]


class Member(Model):
    name: ShortName
    """Its Installation is <fleet>-<name>."""
    labels: dict[str, str] = Field(default_factory=dict)
    """For waves and overrides."""
    values: Json = Field(default_factory=dict)
    """Merged over the template's values and the overrides."""


class Override(Selector):
    values: Json = Field(default_factory=dict)
    """Merged over the template's values, map by map. A null removes an entry."""


class Wave(Selector):
    name: ShortName
    """Names it in status."""
    max_unavailable: Share | None = None
    """How many of its members may be unready at once; by default that of the rollout."""
    soak: Duration = "0s"
    """How long all its members must have been ready before the next wave starts."""
    not_before: AwareDatetime | None = None
    """It does not start before this time."""
    approval: bool = False
    """It waits for `landscaper approve`."""


class Rollout(Model):
    waves: tuple[Wave, ...] = Field((), max_length=100)
    """A member joins the first that matches. The others form a last wave."""
    max_unavailable: Share = "25%"
    """For waves that give none: a number, or a share that is rounded down to at least 1. 25% unless set."""
    on_failure: Literal["halt", "rollback"] = "halt"
    """With `rollback`, the members that this rollout has changed go back."""


class FleetSpec(Model):
    model_config = validation_rules(
        ("has(self.targets) != has(self.members)", "needs exactly one of targets and members"),
        *(
            (f"!has(self.template.{name})", _NOT_IN_TEMPLATE, f".template.{name}")
            for name in ("snapshotRef", "revision", "rollback")
        ),
        ("!has(self.template.suspend) || !self.template.suspend", _NOT_IN_TEMPLATE, ".template.suspend"),
    )

    targets: Selector | None = None
    """A member for each Target that matches, which becomes its import `cluster`."""
    members: tuple[Member, ...] | None = Field(None, max_length=5000)
    """In place of `targets`: a list, for members that make their own clusters."""
    template: InstallationSpec
    """The spec of each member. Its export keys get the suffix -<member>."""
    overrides: tuple[Override, ...] = ()
    """Values for the members that match. Later ones win."""
    on_leave: Literal["retain", "delete"] = "retain"
    """What becomes of a member that no longer matches or is listed. A deletion goes by waves too."""
    rollout: Rollout = Rollout()
    """How a change spreads."""
    suspend: bool = False
    """Changes no further member."""


class WaveStatus(Model):
    name: str
    """The wave."""
    state: WaveState
    """What it does or waits for."""
    members: tuple[str, ...] = ()
    """Its members."""
    done: int = 0
    """How many of them are ready on the latest revision."""
    until: datetime | None = None
    """When its soak ends, or when it may start."""
    approved: str = ""
    """The revision for which it was approved, while it has work left."""


class FleetRollback(Model):
    revision: str
    """The revision that is not tried again."""
    cause: str
    """Why it failed."""


class FleetStatus(ReadyStatus):
    cause: Cause | None = None
    """The deepest cause of this state, as data. The Ready condition's message is made from it."""
    revision: str = ""
    """Identifies what is being rolled out."""
    completed: str = ""
    """The last revision that reached every member."""
    progress: str = ""
    """How many members are done, of how many."""
    waves: tuple[WaveStatus, ...] = ()
    """In order."""
    left: tuple[str, ...] = ()
    """Members that no longer match, and are retained."""
    rollback: FleetRollback | None = None
    """Set from a rollback until the revision changes."""
    pending_approval: Approval | None = None
    """A wave that waits for a person."""
    snapshot: str = ""
    """The Secret with the blueprint, imports and Source revisions that members are given."""
    inputs: str = ""
    """The digest of those."""
    origin: str = ""
    """Identifies what was last fetched."""
    sources: tuple[str, ...] = ()
    """The Sources that members use. A new revision of one starts a rollout."""
    blocked_revision: str = ""
    """Identifies the Source's revision and the component version that could not be read."""


class Fleet(Resource):
    """Many Installations from one template. Every change reaches them in waves."""

    kind = our_kind("Fleet", "fleets")
    columns = {"Done": ".status.progress"} | READY_COLUMNS

    spec: FleetSpec
    """The members, and how they change."""
    status: FleetStatus = FleetStatus()
    """How far the rollout has come."""
