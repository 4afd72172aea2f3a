"""Follows statuses from a symptom to its cause, and names the next step."""

import re
from dataclasses import dataclass, replace

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import WAITING_FOR_PREDECESSOR

_MEND = (
    "Mend the blueprint or its imports, and apply or commit that. `landscaper plan -f` tries it out first."
)
_WAIT = "Nothing yet: it is at work. To follow it, run: landscaper wait {root}"
_TARGET = "Look at what the message names in the target cluster. A newer spec takes effect at once."
_IMPORT = "Create what is missing, or mend the name in the Installation. It then runs by itself."
_DEPLOYER = "Start a deployer of that type; `landscaper deployer --help` says how."
_SOURCE = "Look at the Source: kubectl -n {namespace} get sources"
_ADVICE = {
    "Succeeded": "None.",
    "Progressing": _WAIT,
    "Deleting": _WAIT,
    "RollingBack": _WAIT,
    "WaitingForJob": _WAIT,
    "Waiting": _TARGET,
    "Retrying": "Mend what the message names. It is tried again by itself.",
    "Timeout": "See what it waited for, or raise its timeout. Then run: landscaper reconcile {root}",
    "WaitingForApproval": "If that is what you want, run: landscaper approve {root}",
    "MissingImport": _IMPORT,
    "MissingDependency": _IMPORT,
    "MissingContext": _IMPORT,
    "MissingSnapshot": "Have it made again: landscaper reconcile {root}",
    "NoDeployer": _DEPLOYER,
    "PickupTimeout": f"{_DEPLOYER} Then run: landscaper reconcile {{root}}",
    "WaitingForSource": _SOURCE,
    "SourceFailed": _SOURCE,
    "Interrupted": "To start another run: landscaper reconcile {root}",
    "WaitingForImporters": "Delete those too: landscaper delete {root} --cascade",
    "Pinned": "To follow its spec again, run: landscaper rollback {root} --unpin",
    "RolledBack": "Mend the cause and apply again. To retry the same inputs: landscaper reconcile {root}",
    "Soaking": _WAIT,
    "Scheduled": _WAIT,
    "Suspended": "landscaper resume {root}",
    "Conflict": "Change a version range, or run: landscaper upgrade",
    "UnknownModule": "To see what there is, run: landscaper search",
    "Drifted": "Undo that, or put it into the blueprint. To overwrite it: landscaper reconcile {path}",
    "DriftUnknown": "Let the Target's credentials list and watch that kind, or set `drift: ignore`.",
}


@dataclass(frozen=True)
class Link:
    kind: str
    path: str
    phase: str
    relation: str
    """How it bears on the link before it."""


@dataclass(frozen=True)
class Explanation:
    chain: list[Link]
    reason: str
    cause: str
    next_steps: list[str]


def explain(view: View, start: Installation) -> Explanation:
    chain, seen = [_link(start, "")], {start.key}
    own = start
    while (step := _towards_cause(view, own)) and step[0].key not in seen:
        own = step[0]
        seen.add(own.key)
        chain.append(_link(*step))
    lineage, status = controls_of(view, own).lineage, own.status
    reason, cause = status.reason, status.message.removeprefix(f"{own.path}: ")
    for item in view.owned(DeployItem, own):
        if status.message.startswith(prefix := f"{own.path}/{item.short_name}: ") or (
            reason == "Progressing" and item.status.job_open
        ):
            chain.append(Link(item.kind.name, prefix[:-2], item.status.phase or "Pending", "its item"))
            cause = cause.removeprefix(prefix)
            break
    root = lineage[-1]
    steps = [_ADVICE.get(reason, _MEND)]
    if paused := next((each for each in lineage if each.flag(names.PAUSED)), None):
        reason, cause = "Paused", f"{paused.path} is paused"
        steps = [f"kubectl -n {{namespace}} annotate installation {paused.name} {names.PAUSED}-"]
    elif suspended := next((each for each in lineage if each.spec.suspend and not own.deleting), None):
        reason, cause, steps = (
            "Suspended",
            f"{suspended.path} is suspended",
            [f"landscaper resume {suspended.path}"],
        )
    elif status.observed_generation != own.metadata.generation:
        reason, cause = "NotObserved", "no controller has acted on its latest spec"
        steps = ["If that lasts, see that `landscaper controller` runs, and read its log."]
    elif status.phase == Phase.DELETE_FAILED:
        steps = ["Mend what the message names, or take the way out that it gives."]
    elif (
        status.phase == Phase.FAILED
        and root.status.revision
        and not (root.status.rollback or root.spec.revision or root.spec.snapshot_ref)
    ):
        steps.append(
            f"Meanwhile, to go back to revision {root.status.revision}: landscaper rollback {{root}}"
        )
    words = {"root": root.name, "path": own.path, "namespace": own.key.namespace}
    return Explanation(chain, reason, cause, [step.format(**words) for step in steps])


def explain_owner(view: View, maker: Module | Fleet) -> Explanation:
    """Its message starts with the path of the Installation where the cause lies, if it is not its own."""
    status, namespace = maker.status, maker.key.namespace
    link = Link(maker.kind.name, maker.name, status.phase or "Pending", "")
    root = re.split("[/:]", status.message)[0]
    if root != maker.name and (part := view.get(Installation, Key(namespace, root))):
        below = explain(view, part)
        return replace(below, chain=[link, replace(below.chain[0], relation="its part"), *below.chain[1:]])
    step = _ADVICE.get(status.reason, f"Mend what the message names in the {maker.kind.name}.")
    words = {"root": maker.name, "path": maker.name, "namespace": namespace}
    return Explanation(
        [link], status.reason, status.message.removeprefix(f"{maker.name}: "), [step.format(**words)]
    )


def _link(installation: Installation, relation: str) -> Link:
    return Link(installation.kind.name, installation.path, installation.status.phase or "Pending", relation)


def _towards_cause(view: View, own: Installation) -> tuple[Installation, str] | None:
    status = own.status
    if own.spec.suspend and not own.deleting:
        return None
    if status.reason == WAITING_FOR_PREDECESSOR:
        upstream = _upstream(view, own)
        named = (
            each
            for each in upstream
            if status.message.partition("waiting for ")[2].split(",")[0] == each.path
        )
        unready = (each for each in upstream if each.status.phase != Phase.SUCCEEDED)
        return next(((each, "it waits for") for found in (named, unready) for each in found), None)
    if status.reason == "WaitingForImporters":
        holders = graph.successors(view, own)
        return (holders[0], "it waits for") if holders and all(each.deleting for each in holders) else None
    children = view.owned(Installation, own)
    named = (each for each in children if status.message.startswith((f"{each.path}: ", f"{each.path}/")))
    at_work = status.reason in ("Progressing", "Deleting")
    busy = [each for each in children if at_work and each.status.phase != Phase.SUCCEEDED]
    busy.sort(key=lambda each: each.status.phase not in FAILED_PHASES)
    return next(((each, "its part") for found in (named, busy) for each in found), None)


def _upstream(view: View, own: Installation) -> list[Installation]:
    keys = list(graph.predecessors(view, own.key))
    seen = set(keys)
    for key in keys:
        fresh = [each for each in graph.predecessors(view, key) if each not in seen]
        seen.update(fresh)
        keys += fresh
    return [found for key in keys if (found := view.get(Installation, key))]
