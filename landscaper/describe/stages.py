"""Says what each wave of a Fleet has, who has sent it there, and where previews can be seen."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetRevision, KeptRevision, Stage, WaveStatus
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import short_commit
from landscaper.api.meta.base import Json
from landscaper.base.errors import listed_briefly, shortened
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.previews import address_of, exported_address

ROLLED_BACK = "RolledBack"
_VERSIONS_NAMED = 5
_ADDRESS_SHOWN = 300


@dataclass(frozen=True)
class InStage:
    """The revision that a wave has, or is taking."""

    wave: WaveStatus
    number: int
    """It is 0 if the wave has not been sent any."""
    revision: FleetRevision | None
    """It is None if the Fleet keeps no record of the revision."""
    stage: Stage | None
    """When the wave was sent the revision, and by whom. It is None if a rollback has brought it back."""
    rejected: int = 0
    """The revision from which an automatic rollback has taken the wave back."""
    failed_in: str = ""
    """The wave in which the revision that this one was sent has failed, if it was rolled back for that."""

    @property
    def state(self) -> str:
        """A rollback leaves every wave Failed that had the revision, and a newer one hides that again."""
        if not self.failed_in:
            return self.wave.state
        if self.failed_in == self.wave.name:
            return "Failed"
        return ROLLED_BACK if self.wave.state == "Failed" else self.wave.state

    @property
    def failure(self) -> str:
        if self.failed_in == self.wave.name:
            return f"revision {self.wave.revision} has failed here"
        return self.failed_in and f'revision {self.wave.revision} has failed in wave "{self.failed_in}"'

    @property
    def sender(self) -> str:
        stage = self.stage
        if not stage or not (stage.by or stage.ignored_windows):
            return ""
        return (stage.by or "an unknown user") + (", overriding its windows" if stage.ignored_windows else "")

    @property
    def measured(self) -> str:
        return self.wave.verification.message if self.wave.verification else ""

    @property
    def phrases(self) -> list[str]:
        has = f"has revision {self.number}" if self.number else ""
        if self.revision and (contents := contents_of(self.revision)):
            has += f" ({', '.join(contents)})"
        found = (
            has,
            self.sender and f"sent by {self.sender}",
            self.failure,
            self.rejected and f"rolled back from revision {self.rejected}",
            self.wave.next and f"revision {self.wave.next} is next",
            self.state != self.wave.state == "WaitingForApproval" and "it waits for approval",
            self.measured and f"verification: {self.measured}",
        )
        return [phrase for phrase in found if phrase]

    def to_json(self) -> Json:
        revision, stage, verification = self.revision, self.stage, self.wave.verification
        return {
            "wave": self.wave.name,
            "revision": self.number or None,
            "next": self.wave.next or None,
            "rolledBackFrom": self.rejected or None,
            "failedIn": self.failed_in or None,
            "commit": revision.commit if revision else "",
            "version": revision.version if revision else "",
            "images": revision.images if revision else {},
            "charts": revision.to_json().get("charts", {}) if revision else {},
            "since": stage and stage.to_json()["since"],
            "sentBy": stage.by if stage else "",
            "ignoredWindows": bool(stage and stage.ignored_windows),
            "verification": verification and {"failed": verification.failed, "message": self.measured},
        }


def in_stage(fleet: Fleet, wave: WaveStatus) -> InStage:
    known = {revision.number: revision for revision in (*fleet.status.history, *fleet.status.revisions)}
    if pinned := fleet.spec.revision:
        return InStage(wave.replace(next=0, verification=None), pinned, known.get(pinned), None)
    sent = known.get(wave.revision)
    failed = sent if isinstance(sent, KeptRevision) and sent.failure else None
    # The wave that has failed may have been renamed since.
    failed_in = next(
        (other.name for other in fleet.status.waves if failed and other.name == failed.failed_in), ""
    )
    if failed and wave.previous:
        return InStage(wave, wave.previous, known.get(wave.previous), None, failed.number, failed_in)
    return InStage(wave, wave.revision, sent, sent.stage(wave.name) if sent else None, 0, failed_in)


def stages_of(fleet: Fleet) -> list[InStage]:
    return [in_stage(fleet, wave) for wave in fleet.status.waves if wave.members]


def newer_revisions(fleet: Fleet) -> list[KeptRevision]:
    """Returns the revisions after the last of the history, which has those that reached every member."""
    last = fleet.status.history[-1].number if fleet.status.history else 0
    return [kept for kept in fleet.status.revisions if kept.number > last]


def approvers_of(revision: Revision | FleetRevision) -> list[str]:
    """Returns who has approved or promoted the revision, with the windows that they have overridden."""
    stages = revision.stages if isinstance(revision, FleetRevision) else ()
    overrides = [
        f'{stage.by or "(unknown)"} (overrode the windows of "{stage.wave}")'
        for stage in stages
        if stage.ignored_windows
    ]
    users = [given.by or "(unknown)" for given in revision.approvals] + [stage.by for stage in stages]
    overriding = {stage.by or "(unknown)" for stage in stages if stage.ignored_windows}
    return [*dict.fromkeys(user for user in users if user and user not in overriding), *overrides]


def whereabouts(fleet: Fleet, revision: KeptRevision) -> str:
    """Says how far a revision has got that is not in the history."""
    if revision.failure:
        return "rolled back"
    if having := [found.wave.name for found in stages_of(fleet) if found.number == revision.number]:
        return f"in {listed_briefly(having)}"
    passed = [stage.wave for stage in revision.stages if stage.passed]
    return f"passed {listed_briefly(passed)}" if passed else "waiting"


def contents_of(revision: FleetRevision) -> list[str]:
    commit, version = short_commit(revision.commit), revision.version
    named = (commit and f"commit {commit}", version and f"version {version}")
    return [*filter(None, named), *versions_of(revision)]


def versions_of(revision: FleetRevision) -> list[str]:
    """Names the images and the charts that are pinned for a revision."""
    found = [f"image {_short_image(image)}" for image in revision.images.values()]
    charts = (chart for of_item in revision.charts.values() for chart in of_item)
    found += dict.fromkeys(f"chart {chart.name} {chart.version}" for chart in charts)
    more = len(found) - _VERSIONS_NAMED
    return found if more <= 0 else [*found[:_VERSIONS_NAMED], f"{more} more"]


def _short_image(image: str) -> str:
    tagged, _, digest = image.partition("@")
    return "@".join(filter(None, (tagged.rpartition("/")[2], short_commit(digest))))


class Preview(NamedTuple):
    origin: str
    """The branch or the pull request."""
    commit: str
    address: str
    is_link: bool
    """Whether the address is one with http or https. Whoever can push decides what it is."""
    expires: datetime | None

    def to_json(self) -> Json:
        expires = self.expires and self.expires.isoformat()
        return {"origin": self.origin, "commit": self.commit, "address": self.address, "expires": expires}

    def __str__(self) -> str:
        return ": ".join(filter(None, (f"{self.origin} at {short_commit(self.commit)}", self.address)))


def preview_of(view: View, fleet: Fleet, member: Installation) -> Preview | None:
    if not member.own_pins:
        return None
    origin = member.metadata.annotations.get(names.FLEET_ORIGIN, "").partition("\n")[0]
    commit, link = next(iter(member.own_pins.values())).revision, address_of(view, fleet, member)
    address = link or shortened(exported_address(view, fleet, member), _ADDRESS_SHOWN)
    return Preview(origin, commit, address, bool(link), fleet.status.expiries.get(origin))
