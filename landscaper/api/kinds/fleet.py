"""Fleet: creates an Installation for each of many Targets or list entries.

Each such Installation is a member. A change is rolled out to one group of members after another, and these
groups are called waves.
"""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field, WithJsonSchema

from landscaper.api.kinds.generator import FoundPaths, Generate
from landscaper.api.kinds.history import ChartsByItem
from landscaper.api.kinds.installation import DeletionPolicy, Installation, InstallationSpec
from landscaper.api.kinds.source import SourceFiles
from landscaper.api.kinds.verification import Check, Verification, Window
from landscaper.api.meta.approval import Approval, Approved
from landscaper.api.meta.base import Duration, Json, Model, Resource, ShortName, our_kind, validation_rules
from landscaper.api.meta.selectors import Selector
from landscaper.api.meta.status import HEALTH_COLUMNS, TopLevelStatus

_NOT_IN_TEMPLATE = "has no place in a template; see the Fleet's own fields"
LAST_WAVE = "rest"


def _validate_count_or_percent(given: int | str) -> int | str:
    is_valid = given >= 1 if isinstance(given, int) else re.fullmatch(r"0*([1-9][0-9]?|100)%", given)
    if not is_valid:
        raise ValueError("give a number from 1, or a share like 25%")
    return given


CountOrPercent = Annotated[
    int | str,
    AfterValidator(_validate_count_or_percent),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$"}),
]
WaveState = Literal["Waiting", "Scheduled", "WaitingForApproval", "Progressing", "Soaking", "Failed", "Done"]


class Member(Model):
    name: ShortName
    """The name of the member. Its Installation is named `<fleet>-<name>`."""
    moved_from: ShortName | None = None
    """The member's former name, which must no longer be listed. It keeps all that it holds."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The member's labels, by which waves and overrides select it."""
    values: Json = Field(default_factory=dict)
    """Values for this member. They are merged over the template's values and the overrides."""


class Override(Selector):
    values: Json = Field(default_factory=dict)
    """Values for the matching members. They are merged over the template's values, map by map, and a null
    removes an entry.
    """


class Wave(Selector):
    name: ShortName
    """The name of the wave, as the status shows it."""
    max_unavailable: CountOrPercent | None = None
    """How many of the wave's members may be unready at once. The default is `rollout.maxUnavailable`."""
    soak: Duration = "0s"
    """How long all of the wave's members must have been ready before the next wave starts."""
    verify: tuple[Check, ...] = Field((), max_length=10)
    """Queries whose results must stay in their ranges throughout the soak."""
    verify_interval: Duration | None = None
    """How often the queries are evaluated. The default is a tenth of the soak, from 1s to 30s."""
    verify_delay: Duration = "0s"
    """How long the members must have been ready before the queries, and with them the soak, start."""
    windows: tuple[Window, ...] = Field((), max_length=10)
    """If there are any, the wave changes members only while one of them is open. Rollbacks ignore them."""
    not_before: AwareDatetime | None = None
    """The earliest time at which the wave may start."""
    approval: bool = False
    """If true, the wave waits for `landscaper approve` before it starts."""


class Rollout(Model):
    waves: tuple[Wave, ...] = Field((), max_length=100)
    """The waves, in rollout order. A member joins the first wave that matches its labels. Members that match
    none form a last wave, which waits for approval if any wave does, and for every `notBefore`.
    """
    max_unavailable: CountOrPercent = "25%"
    """How many members of a wave may be unready at once, unless the wave sets its own limit. It is a number,
    or a percentage that is rounded down to at least 1. The default is 25%.
    """
    on_failure: Literal["halt", "rollback"] = "halt"
    """What happens when a member fails. `halt`, the default, stops the rollout. `rollback` also rolls back
    the members that this rollout has changed.
    """
    rollback_window: Duration = "10m"
    """With `onFailure: rollback`, for how long after a member's update Degraded health starts a rollback. A
    longer soak of its wave extends that. The default is 10m. With "none", health starts no rollback.
    """


class FleetSpec(Model):
    model_config = validation_rules(
        (
            "(has(self.targets) || has(self.generate)) != has(self.members)",
            "needs either members, or one or both of targets and generate",
        ),
        (
            "!has(self.generate) || has(self.generate.folders) || has(self.generate.files) || "
            "!has(self.rollout) || !has(self.rollout.onFailure) || self.rollout.onFailure != 'rollback'",
            "cannot be rollback with previews, since one broken commit would roll back all of them",
            ".rollout.onFailure",
        ),
        *(
            (f"!has(self.template.{name})", _NOT_IN_TEMPLATE, f".template.{name}")
            for name in ("snapshotRef", "revision", "rollback", "movedFrom")
        ),
        ("!has(self.template.suspend) || !self.template.suspend", _NOT_IN_TEMPLATE, ".template.suspend"),
    )

    targets: Selector | None = None
    """A selector for Targets. Each matching Target gets a member, which imports it as `cluster`."""
    members: tuple[Member, ...] | None = Field(None, max_length=5000)
    """A list of members, in place of `targets`. Use it for members that create their own clusters."""
    generate: Generate | None = None
    """Makes members from a Source. With `targets` too, there is one of each for every Target."""
    template: InstallationSpec
    """The spec of each member's Installation. Its export keys get the suffix `-<member>`."""
    overrides: tuple[Override, ...] = ()
    """Values for the members whose labels match. A later override wins over an earlier one."""
    on_leave: Literal["retain", "delete"] = "retain"
    """What happens to a member that no longer matches or is no longer listed. The default is `retain`.
    Deletions follow the waves, like other changes. A preview is always deleted.
    """
    rollout: Rollout = Rollout()
    """How a change is rolled out to the members."""
    deletion_policy: DeletionPolicy | None = None
    """What a deletion does. `uninstall` removes all that was deployed. `approve` first waits for a person if
    that would destroy data. `orphan` leaves it all in place, with its state.
    The controller has the default."""
    suspend: bool = False
    """If true, the Fleet changes no further members."""
    revision: int | None = Field(None, ge=1)
    """Takes the members back to this revision of the Fleet's history, last wave first, and keeps them there.
    """

    @property
    def preview_source(self) -> str:
        """The Source that each member reads at a commit of its own, if there is one."""
        return self.generate.preview_source if self.generate else ""


class Promotion(Model):
    revision: int
    """The number of the revision that the wave is to get."""
    by: str = ""
    """The user who has promoted or approved it."""
    ignore_windows: bool = False
    """Whether the wave takes the revision outside its windows too."""
    skips_to: int = 0
    """The newest revision that the user could have chosen. The wave takes only later ones by itself."""


class WaveStatus(Model):
    name: str
    """The name of the wave."""
    state: WaveState
    """What the wave is doing or waiting for."""
    members: tuple[str, ...] = ()
    """The names of the wave's members."""
    done: int = 0
    """How many of the wave's members are ready on the revision that it is taking or waiting for."""
    revision: int = 0
    """The number of the revision that the wave was last sent. `status.revisions` says when, and by whom."""
    previous: int = 0
    """The number of the revision that it had before, to which an automatic rollback takes it."""
    next: int = 0
    """A newer revision that has passed the earlier waves, and waits for this wave's approval or its time."""
    promotion: Promotion | None = None
    """The last decision of a person about which revision the wave gets, for as long as it has an effect."""
    until: datetime | None = None
    """When the wave's soak time ends, or when the wave may start."""
    verification: Verification | None = None
    """How far the wave's queries have got, and what they have measured."""
    approved: str = ""
    """The ID of the wave's last approval. It is set while that covers members which have yet to change."""
    approved_changes: tuple[str, ...] = ()
    """A digest of each change of a member that is approved and not made yet. It ends in `+data` if the
    request has listed data that the change destroys.
    """


class FleetRollback(Model):
    revision: str
    """The Fleet's revision that failed. It is not tried again."""
    cause: str
    """The failure that caused the rollback."""
    files: tuple[SourceFiles, ...] = ()
    """The files that the failed member has read. Only a commit that changes one ends the rollback."""


class Stage(Model):
    wave: str
    """The name of a wave that has had the revision."""
    since: datetime
    """When the wave was sent the revision."""
    by: str = ""
    """The user who has promoted or approved it. It is empty if the wave has taken it by itself."""
    ignored_windows: bool = False
    """Whether that user has overridden the wave's windows."""
    passed: bool = False
    """Whether the revision has passed the wave. It is recorded once a later wave depends on that."""
    failed_at: int = 0
    """While the wave fails on the revision, the number of the newest revision when that began."""


class FleetRevision(Model):
    number: int
    """The number of the revision, counted from 1."""
    time: datetime
    """When the revision had reached every member. In `status.revisions`, when it was made."""
    version: str = ""
    """The version of the revision's blueprint."""
    commit: str = ""
    """The commit or digest of the Source that the Fleet, or else its blueprint or items, came from."""
    changes: tuple[str, ...] = ()
    """How the members differ from the previous revision."""
    approvals: tuple[Approved, ...] = ()
    """The approvals that were given for its waves."""
    stages: tuple[Stage, ...] = ()
    """The waves that have had the revision."""
    images: dict[str, str] = Field(default_factory=dict)
    """The tag and the digest of each imported image, by the name of its Source."""
    charts: ChartsByItem = Field(default_factory=dict)
    """The charts that version ranges gave in the earlier waves, by item. The later waves get the same."""

    def stage(self, wave: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.wave == wave), None)


class KeptRevision(FleetRevision):
    id: str
    """A digest of the revision's template, values, imports and files."""
    snapshot: str
    """The Secret with its blueprint, imports and Source revisions."""
    content: str
    """A digest of what it gives all members alike."""
    template: str = ""
    """The Secret with its template, overrides and members. Without one, it ends with the next revision."""
    same_inputs: bool = False
    """Whether an earlier snapshot had the same blueprint and imports."""
    same_files: bool = False
    """Whether an earlier snapshot also had the same files, as far as members had read them."""
    unchanged_files: str = ""
    """The IDs of the files that members have from other commits, and that are the same in this revision."""
    failure: str = ""
    """The failure for which the revision was rolled back. No wave gets it any more."""
    failed_in: str = ""
    """The wave in which that failure happened."""


class FleetStatus(TopLevelStatus):
    revision: str = ""
    """A digest that identifies the newest revision."""
    revisions: tuple[KeptRevision, ...] = ()
    """The revisions that a wave has or may still get, oldest first. The last is the newest."""
    completed: str = ""
    """The last revision that reached every member."""
    commit: str = ""
    """The commit or digest from which the newest revision comes."""
    approvals: tuple[Approved, ...] = ()
    """The approvals that were given since the last complete rollout."""
    history: tuple[FleetRevision, ...] = ()
    """The rollouts that have reached every member, oldest first."""
    progress: str = ""
    """How many members are done out of the total, such as 3/10."""
    waves: tuple[WaveStatus, ...] = ()
    """The state of each wave, in rollout order."""
    left: tuple[str, ...] = ()
    """The members that no longer match or are no longer listed, but are retained."""
    expiries: dict[str, datetime] = Field(default_factory=dict)
    """When each preview is uninstalled unless it gets a new commit, by its branch or its pull request."""
    rollback: FleetRollback | None = None
    """The automatic rollback, if there was one. It stays set until the revision changes."""
    pending_approval: Approval | None = None
    """The request of the first wave that waits for a person's approval."""
    snapshot: str = ""
    """The Secret with the blueprint, imports and Source revisions that members are given."""
    inputs: str = ""
    """The digest of the blueprint and the imports that members are given."""
    inputs_snapshot: str = ""
    """The name of the first snapshot with this blueprint and these imports, if it is an earlier one."""
    files_snapshot: str = ""
    """The name of the first snapshot that also had the same `files`, if it is an earlier one."""
    pinned_for: str = ""
    """A digest of the template and the members for which the snapshot's Source revisions were taken."""
    blueprint: SourceFiles | None = None
    """The files of the blueprint, if they are from a Source."""
    origin: str = ""
    """An identifier of what was last fetched from a Source or a component repository."""
    sources: tuple[str, ...] = ()
    """The Sources that members use."""
    files: tuple[SourceFiles, ...] = ()
    """The files that members read from those Sources. A commit that changes one starts a rollout."""
    generated: FoundPaths | None = None
    """Where the list of members is, if they are generated from folders or files."""
    blocked_revision: str = ""
    """An identifier of the Source revision and the component version that could not be read."""


class Fleet(Resource):
    """Creates many Installations from one template, and rolls every change out to them in waves."""

    kind = our_kind("Fleet", "fleets")
    columns = {"Done": ".status.progress"} | HEALTH_COLUMNS

    spec: FleetSpec
    """The members of the Fleet, and how changes are rolled out to them."""
    status: FleetStatus = FleetStatus()
    """The progress of the rollout."""

    def deletes_on_leave(self, member: Installation) -> bool:
        return self.spec.on_leave == "delete" or bool(member.own_pins)

    @property
    def followed_files(self) -> list[SourceFiles]:
        """The files that are compared with each new revision."""
        status = self.status
        return [
            *status.files,
            *filter(None, [status.blueprint, status.generated.files if status.generated else None]),
            *(status.rollback.files if status.rollback else ()),
        ]
