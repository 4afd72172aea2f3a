"""Computes the desired Installation of each member of a Fleet, for any of its revisions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, KeptRevision, Wave
from landscaper.api.kinds.history import ChartsByItem, ResolvedChart, Revision
from landscaper.api.kinds.installation import Installation, SnapshotReference
from landscaper.api.kinds.source import SourceFiles
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, Waiting, outcome_of, outcome_of_error
from landscaper.engine.core.writes import Change, Create, Write
from landscaper.engine.fleet.gates import gated_waves
from landscaper.engine.fleet.generated import RosterMember
from landscaper.engine.fleet.item_inputs import ItemInputs
from landscaper.engine.fleet.renames import free_key
from landscaper.engine.fleet.revisions.kept import Contents, number_in
from landscaper.engine.fleet.revisions.template import Wanted
from landscaper.engine.fleet.roster import Roster, last_wave_of, roster_of
from landscaper.engine.fleet.waves import MemberState, WaveProgress
from landscaper.engine.inputs.snapshots import stored_snapshot
from landscaper.engine.inputs.source_files import read_by
from landscaper.engine.installation.parts.children import child_outcome
from landscaper.engine.installation.settled import has_succeeded


def members_of(view: View, fleet: Fleet) -> dict[str, Installation]:
    """Returns the Fleet's existing Installations, by member name."""
    found = view.find(Installation, names.FLEET, *fleet.key)
    return {own.metadata.annotations.get(names.FLEET_MEMBER, own.name): own for own in found}


@dataclass
class FleetMembers:
    """The members as they are today, whichever revision they are on."""

    view: View
    fleet: Fleet
    installations: Mapping[str, Installation]

    @cached_property
    def _roster(self) -> Roster:
        return roster_of(self.view, self.fleet)

    @cached_property
    def item_inputs(self) -> ItemInputs:
        return ItemInputs(self.view, self.installations)

    @cached_property
    def members(self) -> dict[str, RosterMember]:
        return self._roster.members

    @cached_property
    def last_wave(self) -> str:
        """The name of the implicit final wave, which takes the members that match no other."""
        return last_wave_of(self.fleet)

    @cached_property
    def gated_waves(self) -> list[tuple[Wave, str]]:
        rollout = self.fleet.spec.rollout
        gated = gated_waves(rollout, self.last_wave, set(self._roster.waves.values()))
        limit = rollout.max_unavailable
        return [(wave.replace(max_unavailable=wave.max_unavailable or limit), why) for wave, why in gated]

    @cached_property
    def by_wave(self) -> dict[str, list[str]]:
        """The members of each wave, followed by its former members that are to be deleted."""
        found: dict[str, list[str]] = {wave.name: [] for wave, _ in self.gated_waves}
        for name, wave in self._roster.waves.items():
            found[wave].append(name)
        for name, own in self.installations.items():
            if name not in self.members and (own.deleting or self.fleet.deletes_on_leave(own)):
                found[self.former_wave(name).name].append(name)
        return found

    def former_wave(self, name: str) -> Wave:
        """Returns the wave that deletes a member which has left."""
        return self._last_seen.get(name) or self.gated_waves[-1][0]

    @cached_property
    def _last_seen(self) -> dict[str, Wave]:
        known = {wave.name: wave for wave, _ in self.gated_waves}
        reported = (wave for wave in self.fleet.status.waves if wave.name in known)
        return {name: known[wave.name] for wave in reported for name in wave.members}

    def is_leaving(self, name: str) -> bool:
        return name not in self.members

    def unready(self, own: Installation, by_health: bool, pending: bool = False) -> Outcome | None:
        """Returns why the member is not ready on the spec that it has, if it is not."""
        unready, health = self.view.memoized(_unready, own.key), own.status.health
        if unready or not health or not by_health:
            return unready
        if own.status.is_degraded and health.cause:
            return Outcome(Phase.FAILED, health.cause)
        # An unready member is updated out of turn, which must not happen to one that may well be serving.
        if pending:
            return None
        if own.flag(names.PAUSED):
            return outcome_of(
                own, Phase.PROGRESSING, Reason.UNKNOWN, "it is paused, so its health is not known"
            )
        return Outcome(Phase.PROGRESSING, health.cause) if health.cause else None

    def holding_up(self, progress: WaveProgress, by_health: bool) -> list[Outcome]:
        """Returns the outcomes of the members that were moved and are not ready."""
        moved = (member for member in progress.members if member.unavailable and not member.pending)
        return [
            found for member in moved if (found := self.unready(self.installations[member.name], by_health))
        ]

    def state(
        self, name: str, pending: bool, by_health: bool, change: str = "", blocked: bool = False
    ) -> MemberState:
        if not (own := self.installations.get(name)):
            is_preview = bool(self.fleet.spec.preview_source)
            return MemberState(name, pending, False, change=change, blocked=blocked, is_preview=is_preview)
        unready, status = self.unready(own, by_health, pending), own.status
        failed, since = bool(unready and unready.failed), status.ready_since or status.phase_transition_time
        pending, lags = pending and not own.deleting, name in self.item_inputs.lagging
        return MemberState(
            name, pending, bool(unready), failed, since, change, lags, blocked, bool(own.own_pins)
        )

    def charts_of(self, name: str) -> ChartsByItem:
        """Returns the charts that ranges gave the member, except for items that poll for new ones."""
        own = self.installations.get(name)
        history = reversed(own.status.history) if own else ()
        current = next((known for known in history if own and known.number == own.status.revision), None)
        if not current or not current.charts:
            return {}
        polled = self.item_inputs.polled_charts(name)
        return {
            path: charts
            for path, charts in current.charts.items()
            if polled.isdisjoint(chart.id for chart in charts)
        }


@dataclass
class Goal:
    """What one revision wants of the members of a wave."""

    fleet_members: FleetMembers
    revision: KeptRevision
    contents: Contents
    takes_inputs: bool = True
    """Whether the members may take what their deployers hold back. That is in no revision, so the earlier
    waves must be done with it now."""
    pins_charts: bool = False
    """Whether the members get the charts that the earlier waves have had."""
    differing: dict[str, bool] = field(default_factory=dict)
    """The members that have been compared with the revision. Goals for the same revision can share it."""

    @property
    def view(self) -> View:
        return self.fleet_members.view

    @cached_property
    def installations(self) -> Mapping[str, Installation]:
        return self.fleet_members.installations

    def member(self, name: str) -> RosterMember | None:
        """Returns None for a member that has left, or that only a later revision has."""
        found = self._known.get(name)
        return found[0] if found else None

    @cached_property
    def _known(self) -> Mapping[str, tuple[RosterMember, Wanted]]:
        return self.contents.of_members(self.fleet_members.members)

    def _wanted(self, name: str) -> Wanted:
        return self._known[name][1]

    def concerns(self, name: str) -> bool:
        if name in self._known:
            return True
        is_leaving = self.fleet_members.is_leaving(name)
        return is_leaving and (name not in (self.contents.members or ()) or self.installations[name].deleting)

    def state(self, name: str, by_health: bool, asks: bool) -> MemberState:
        """Only a wave that `asks` for approval needs to know what the change is."""
        is_leaving = name not in self._known
        if not is_leaving and not self.is_outdated(name):
            return self.fleet_members.state(name, False, by_health)
        change, blocked = self.change_of(name) if asks else "", not is_leaving and bool(self.problem(name))
        return self.fleet_members.state(name, True, by_health, change, blocked)

    def is_outdated(self, name: str) -> bool:
        if (differs := self.differing.get(name)) is None:
            differs = self.differing[name] = self._differs(name)
        return differs or (self.takes_inputs and name in self.fleet_members.item_inputs.any_waiting)

    def _differs(self, name: str) -> bool:
        """Values that were edited by hand, or a pinned revision, count as a difference and are undone."""
        own = self.installations.get(name)
        if not own or own.metadata.annotations.get(names.FLEET_CONTENT) != self.revision.content:
            return True
        if own.deleting or own.spec.revision:
            return True
        wanted = self._wanted(name)
        if (
            own.own_pins != wanted.pins
            or own.metadata.annotations.get(names.FLEET_ORIGIN, "") != wanted.origin_id
        ):
            return True
        if wanted.problem or own.spec.values != wanted.values or not self._has_its_files(own):
            return True
        return bool(
            (wanted.wiring and self.has_new_imports(name)) or (self._charts and any(self.new_charts(name)))
        )

    def has_new_values(self, name: str) -> bool:
        return self.installations[name].spec.values != self._wanted(name).values

    def has_new_imports(self, name: str) -> bool:
        spec, wanted = self.installations[name].spec, self._wanted(name)
        if wanted.own and not self._imports(wanted):
            return True
        given = spec.snapshot_ref.imports if spec.snapshot_ref else ""
        wiring = wanted.wiring or spec
        return (given, spec.imports, spec.depends_on) != (
            self._imports(wanted),
            wiring.imports,
            wiring.depends_on,
        )

    def _imports(self, wanted: Wanted) -> str:
        return self.contents.imports[wanted.own.key] if wanted.own else ""

    @cached_property
    def _charts(self) -> ChartsByItem:
        return self.revision.charts if self.pins_charts else {}

    @cached_property
    def _first_charts(self) -> ChartsByItem:
        """A revision that has changed no later wave has no charts. A member that joins takes earlier ones."""
        history = self.fleet_members.fleet.status.history if self.pins_charts else ()
        earlier = (old.charts for old in reversed(history) if old.number <= self.revision.number)
        return self._charts or next(filter(None, earlier), {})

    def new_charts(self, name: str) -> Iterator[ResolvedChart]:
        """Yields the charts that the earlier waves have tested, where the member's ranges gave it others."""
        given = self.installations[name].spec.snapshot_ref
        for path, charts in self.fleet_members.charts_of(name).items():
            ranges, had = (
                {chart.id for chart in charts},
                (*charts, *(given.charts.get(path, ()) if given else ())),
            )
            yield from (
                chart for chart in self._charts.get(path, ()) if chart.id in ranges and chart not in had
            )

    def _has_its_files(self, own: Installation) -> bool:
        """A member stays on an earlier snapshot for as long as the files that it reads are the same."""
        given = own.spec.snapshot_ref.name if own.spec.snapshot_ref else ""
        if given == self.revision.snapshot:
            return True
        read = read_by(own)
        old, new = (stored_snapshot(self.view, own, name) for name in (given, self.revision.snapshot))
        # Until it has run on the snapshot that it has, nobody knows what it reads there.
        if not old or not new or any(files.pin != old.sources.get(files.name) for files in read.files):
            return False
        has_same_pins = all(old.sources.get(name) == new.sources.get(name) for name in read.unknown)
        return has_same_pins and all(
            files.pin == new.sources.get(files.name) or self.has_same(files) for files in read.files
        )

    def has_same(self, files: SourceFiles) -> bool:
        return files.id in self._unchanged_files

    @cached_property
    def _unchanged_files(self) -> set[str]:
        return set(self.revision.unchanged_files.split())

    def problem(self, name: str) -> Outcome | None:
        """Returns why the member cannot be given this revision."""
        wanted = self._wanted(name)
        error: Waiting | BadInput | None = None
        if wanted.problem:
            error = BadInput(wanted.problem)
        elif wanted.own and wanted.own.key in self.contents.problems:
            error = self.contents.problems[wanted.own.key]
        elif wanted.own and not self._imports(wanted):
            problem = f"one of its imports was missing when revision {self.revision.number} was made"
            error = Waiting(Reason.MISSING_IMPORT, problem)
        if not error:
            return None
        outcome = outcome_of_error(self.fleet_members.fleet, error)
        # The Fleet's cause lists only the imports that all members share.
        cause = outcome.cause.replace(detail=f'member "{name}": {outcome.cause.detail}', blocked_imports=())
        return Outcome(Phase.FAILED if outcome.failed else Phase.PROGRESSING, cause)

    def gives(self, name: str) -> object:
        """Returns all that the member gets from this revision, but for the files of Sources."""
        if not self.member(name):
            return self.concerns(name)
        wanted = self._wanted(name)
        return self.revision.content, wanted, self._imports(wanted), self._charts

    def _accepted(self, name: str) -> tuple[str, ...]:
        if self.takes_inputs:
            return self.fleet_members.item_inputs.held(name)
        given = self.installations[name].spec.snapshot_ref if name in self.installations else None
        return given.accepted_inputs if given else ()

    def change_of(self, name: str) -> str:
        """Returns a digest of what a move would do to the member. Each move gives the next one another."""
        own, revision = self.installations.get(name), self.revision
        if self.fleet_members.is_leaving(name):
            assert own
            # Unlike the generation, these stay the same once the deletion has begun.
            policies = self.fleet_members.fleet.spec.deletion_policy, own.spec.deletion_policy
            return digest([revision.id, own.metadata.uid, own.status.revision, policies], 12)
        wanted, item_inputs = self._wanted(name), self.fleet_members.item_inputs
        given = (
            wanted.values,
            item_inputs.held(name) if self.takes_inputs or not item_inputs.waiting(name) else (),
        )
        # The snapshot can take a later commit within a revision, for members that have joined.
        more: list[object] = [revision.snapshot] if revision.same_files else []
        more += [wanted.wiring.imports.to_json(), wanted.wiring.depends_on] if wanted.wiring else []
        more += (pin.to_json() for pin in wanted.pins.values())
        more += (chart.to_json() for path in sorted(self._charts) for chart in self._charts[path])
        return digest([revision.id, name, own and own.metadata.generation, given, *more], 12)

    def move(self, name: str) -> Write:
        """Returns the write that creates the member's Installation or updates it to this revision."""
        fleet, own, revision = self.fleet_members.fleet, self.installations.get(name), self.revision
        member = self.member(name)
        assert member
        reference = SnapshotReference(
            name=revision.snapshot,
            of_fleet=True,
            accepted_inputs=self._accepted(name),
            imports=self._imports(self._wanted(name)),
            charts=self._charts if own else self._first_charts,
            pins=dict(member.pins),
            superseded=self.contents.members is not None,
        )
        spec = self.contents.template.spec_for(member)
        spec = spec.replace(snapshot_ref=reference, suspend=bool(own and own.spec.suspend))
        annotations = {
            names.FLEET_MEMBER: name,
            names.FLEET_CONTENT: revision.content,
            names.FLEET_ROLLOUT: revision.id,
            names.FLEET_REVISION: str(revision.number),
            names.FLEET_COMMIT: member.origin.get("commit", revision.commit),
            names.FLEET_PREVIOUS: str(self._previous(own) if own else 0),
        }
        if member.origin_id:
            annotations[names.FLEET_ORIGIN] = member.origin_id
        if own:
            return Change(own, {"spec": spec.to_json()}, annotations={names.FLEET_ORIGIN: None} | annotations)
        metadata = {
            "labels": {names.FLEET: fleet.name},
            "annotations": annotations,
            "finalizers": [names.FINALIZER],
        }
        return Create(Installation, free_key(self.view, fleet, name), {"spec": spec.to_json()}, metadata)

    def _previous(self, own: Installation) -> int:
        """A member may be moved twice in one rollout. A failure then still takes it back to the start."""
        if not own.spec.revision and number_in(own, names.FLEET_REVISION) == self.revision.number:
            return number_in(own, names.FLEET_PREVIOUS)
        return own.spec.revision or own.status.revision


def _unready(view: View, key: Key) -> Outcome | None:
    member = view.get(Installation, key)
    assert member
    return None if has_succeeded(view, key) else child_outcome(member)


def member_revision(member: Installation, number: int) -> Revision | None:
    """Returns the revision that the member had when the Fleet completed that one, if it is still kept."""
    return next((known for known in reversed(member.status.history) if known.fleet_revision <= number), None)
