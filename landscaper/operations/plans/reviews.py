"""Makes the plans that `promote` and the web view show before they act, and binds a button to its plan."""

import asyncio
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, KeptRevision
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.driver.previewer import Previewer
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.members import members_of
from landscaper.engine.fleet.promotion import promotable, promotion
from landscaper.engine.holds import inputs_version
from landscaper.engine.simulation.plan import InstallationPlan, Plan
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Forbidden
from landscaper.operations.apply import is_refusal
from landscaper.operations.plans.simulation import plan_of_patch
from landscaper.sources.access import AccessPolicy
from landscaper.sources.errors import Unavailable

_PICKUP_SECONDS = 10
_PLAN_SECONDS = 600


class Step(NamedTuple):
    """What a person is about to do."""

    pin: int | None = None
    """The value that `spec.revision` gets."""
    wave: str = ""
    """A wave that is sent a revision. The plan is then for its `members` alone."""
    revision: int = 0
    members: tuple[str, ...] = ()
    exchange: str = ""
    """For a promotion, a digest of what the wave has and of what it would get."""


def of_promotion(fleet: Fleet, name: str, revision: KeptRevision) -> Step:
    wave = next(wave for wave in fleet.status.waves if wave.name == name)
    # For a member that joins, a revision can take a later commit or chart and keep its ID.
    exchange = digest([wave.revision, revision.id, revision.snapshot, revision.to_json().get("charts")], 12)
    return Step(None, name, revision.number, wave.members, exchange)


def of_approval(fleet: Fleet) -> Step:
    """The request of a wave is about the revision that waits there, which need not be the newest."""
    for wave in (wave for wave in fleet.status.waves if wave.state == "WaitingForApproval"):
        return Step(None, wave.name, wave.next or wave.revision, wave.members)
    return Step(fleet.spec.revision)


async def make(
    client: Client, subject: Installation | Fleet, step: Step, access_policy: AccessPolicy
) -> Plan:
    """Raises Forbidden if the user lacks a right that plans need. Other problems are errors in the plan."""
    patch: Json = {"spec": {"revision": step.pin, "suspend": None}}
    try:
        async with asyncio.timeout(_PLAN_SECONDS):
            previewer = Previewer(client, _PICKUP_SECONDS, _PLAN_SECONDS)
            if isinstance(subject, Fleet) and step.revision:
                asked = promotion(subject, step.wave, promotable(subject, step.wave, step.revision))
                patch["metadata"] = {"annotations": {names.APPROVE: asked.id}}
            return await plan_of_patch(client, subject, patch, previewer, step.members, access_policy)
    except TimeoutError:
        return Plan(errors=["making the plan has timed out"])
    except (ApiError, BadInput, Unavailable) as error:
        if isinstance(error, Forbidden) and not is_refusal(error):
            raise
        return Plan(errors=[str(error)])


def basis_of(view: View, subject: Installation | Fleet) -> str:
    """Returns a digest of the inputs and the runs of the subject, and of all that a change of it reaches."""
    roots = [subject] if isinstance(subject, Installation) else list(members_of(view, subject).values())
    reached = {own.key: own for root in roots for own in (root, *graph.downstream(view, root))}
    everything: list[Installation | Fleet] = [subject, *(reached[key] for key in sorted(reached))]
    versions = [[own.metadata.uid, own.metadata.generation, inputs_version(view, own)] for own in everything]
    runs = {str(key): own.status.run and own.status.run.number for key, own in reached.items()}
    # The commit of a preview is in no revision, so only the wave's request tells of a new one.
    asked = subject.status.pending_approval if isinstance(subject, Fleet) else None
    return digest([versions, runs, asked and asked.id], 16)


def id_of(basis: str, step: Step, plan: Plan) -> str:
    """Identifies a plan by its inputs and its steps. Values are left out, as a template may draw them."""

    def steps(own: InstallationPlan) -> object:
        items = {
            item.path: [item.action, item.is_known, sorted([c.action, c.subject] for c in item.changes)]
            for item in own.items
        }
        return [own.namespace, own.path, own.action, items]

    planned = [list(map(steps, stage)) for stage in (plan.installations, plan.later)]
    return digest([basis, list(step), planned, plan.is_complete], 16)
