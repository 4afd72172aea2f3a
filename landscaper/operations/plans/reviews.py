"""Makes the plans that the web view shows beside a button, and binds the button to its plan."""

import asyncio

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.driver.previewer import Previewer
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.members import members_of
from landscaper.engine.holds import inputs_version
from landscaper.engine.simulation.plan import InstallationPlan, Plan
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.operations.plans.simulation import plan_of_patch
from landscaper.sources.errors import Unavailable

_PICKUP_SECONDS = 10
_PLAN_SECONDS = 600


async def make(
    client: Client, subject: Installation | Fleet, revision: int | None, members: tuple[str, ...]
) -> Plan:
    try:
        async with asyncio.timeout(_PLAN_SECONDS):
            previewer = Previewer(client, _PICKUP_SECONDS, _PLAN_SECONDS)
            return await plan_of_patch(
                client, subject, {"revision": revision, "suspend": None}, previewer, members
            )
    except TimeoutError:
        return Plan(errors=["making the plan has timed out"])
    except (ApiError, BadInput, Unavailable) as error:
        return Plan(errors=[str(error)])


def waiting_members(fleet: Fleet) -> tuple[str, ...]:
    return next((wave.members for wave in fleet.status.waves if wave.state == "WaitingForApproval"), ())


def basis_of(view: View, subject: Installation | Fleet) -> str:
    """Returns a digest of the inputs and the runs of the subject, and of all that a change of it reaches."""
    roots = [subject] if isinstance(subject, Installation) else list(members_of(view, subject).values())
    reached = {own.key: own for root in roots for own in (root, *graph.downstream(view, root))}
    everything: list[Installation | Fleet] = [subject, *(reached[key] for key in sorted(reached))]
    versions = [[own.metadata.uid, own.metadata.generation, inputs_version(view, own)] for own in everything]
    runs = {str(key): own.status.run and own.status.run.number for key, own in reached.items()}
    return digest([versions, runs], 16)


def id_of(basis: str, plan: Plan) -> str:
    """Identifies a plan by its inputs and its steps. Values are left out, as a template may draw them."""

    def steps(own: InstallationPlan) -> object:
        items = {
            item.path: [item.action, item.is_known, sorted([c.action, c.subject] for c in item.changes)]
            for item in own.items
        }
        return [own.namespace, own.path, own.action, items]

    planned = [list(map(steps, stage)) for stage in (plan.installations, plan.later)]
    return digest([basis, planned, plan.is_complete], 16)
