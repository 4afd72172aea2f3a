"""Follows statuses from a symptom to its cause, and names the next step, for `landscaper explain`."""

from dataclasses import dataclass, replace
from functools import partial

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.health import Health, HealthState
from landscaper.api.meta.status import FAILED_PHASES, Phase
from landscaper.base.advice import annotating, command, kubectl
from landscaper.describe.hierarchy import Subject, applied_by, lineage_of, owner_of, path_of, shown_below
from landscaper.describe.states import health_of, message_of, shown_phase, trouble_of
from landscaper.engine.core import graph
from landscaper.engine.core.controls import MAX_NESTING, controls_of
from landscaper.engine.core.landscape import TopLevel, View
from landscaper.engine.core.outcomes import reported_outcome

# The fields in braces are those of `_worded`.
_FIX = "Mend {written} or its imports, and apply or commit that. {plan} tries it out first."
_WAIT = "Nothing yet: it is at work. To follow it, run: {wait}"
_TARGET = "Look at what the message names in the target cluster. A newer spec takes effect at once."
_IMPORT = "Create what is missing, or mend the name in the Installation. It then runs by itself."
_DEPLOYER = "Start a deployer of that type; `landscaper deployer --help` says how."
_SOURCE = "Look at the Source: {sources}"
_ADVICE: dict[str, str] = {
    Reason.SUCCEEDED: "None.",
    Reason.PROGRESSING: _WAIT,
    Reason.DELETING: _WAIT,
    Reason.ROLLING_BACK: _WAIT,
    Reason.WAITING_FOR_JOB: _WAIT,
    Reason.WAITING: _TARGET,
    Reason.WAITING_FOR_PREDECESSOR: "It goes on by itself once what the message names has succeeded.",
    Reason.RETRYING: "Mend what the message names. It is tried again by itself.",
    "InternalError": "Read the controller's log. The reconcile is tried again by itself.",
    Reason.TIMEOUT: "See what it waited for, or raise its timeout. Then run: {retry}",
    Reason.WAITING_FOR_APPROVAL: "If that is what you want, run: {approve}",
    Reason.MISSING_IMPORT: _IMPORT,
    Reason.MISSING_DEPENDENCY: _IMPORT,
    Reason.MISSING_CONTEXT: _IMPORT,
    Reason.MISSING_SNAPSHOT: "Have it made again: {run}",
    Reason.NO_DEPLOYER: _DEPLOYER,
    Reason.PICKUP_TIMEOUT: f"{_DEPLOYER} Then run: {{retry}}",
    Reason.WAITING_FOR_SOURCE: _SOURCE,
    Reason.SOURCE_FAILED: _SOURCE,
    Reason.INTERRUPTED: "To start another run: {retry}",
    Reason.WAITING_FOR_IMPORTERS: "Delete those too: {cascade}",
    Reason.PINNED: "To follow its spec again, run: {unpin}",
    Reason.ROLLED_BACK: "Mend the cause and apply again. To retry the same inputs: {retry}",
    Reason.SOAKING: _WAIT,
    Reason.SCHEDULED: _WAIT,
    Reason.SUSPENDED: "{resume}",
    Reason.CONFLICT: "Change a version range, or run: {upgrade}",
    Reason.UNKNOWN_MODULE: "To see what there is, run: {search}",
    Reason.DRIFTED: "Undo that, or put it into {written}. To overwrite it: {overwrite}",
    Reason.RESTART_NEEDED: "Restart those pods with the command in the message.",
    Reason.DRIFT_UNKNOWN: "Make sure that the Target answers, and that its credentials may list and watch "
    "the item's kinds. To do without the check, set `drift: ignore`.",
}
_FLEET_ADVICE: dict[str, str] = {
    Reason.PINNED: "Send that wave a later revision with the command in the message.",
    Reason.VERIFICATION_FAILED: "Mend what the check measures, or the check itself.",
}
_HEALTH_ADVICE: dict[str, str] = {
    HealthState.DEGRADED: "Mend what the message names. It turns Healthy by itself, and needs no run.",
    HealthState.UNKNOWN: "See that the Target answers, and that its credentials may watch the objects.",
    HealthState.PROGRESSING: "Nothing yet. To follow it, run: {healthy}",
}


def _worded(steps: list[str], own: TopLevel, root: TopLevel, fleet: Fleet | None = None) -> list[str]:
    """Fills in the commands. Only its Fleet can pin or delete a member, and go on after its failure."""
    advised, top, asked = partial(command, own.key.namespace), fleet or root, own.status.pending_approval
    has_parts = isinstance(own, Installation) and (own.is_part or own.spec.parts)
    words = {
        "written": "the part" if has_parts else "the blueprint",
        "approve": advised("approve", root.argument, *(["--id", asked.id] if asked else [])),
        "cascade": advised("delete", top.argument, "--cascade"),
        "healthy": advised("wait", own.argument, "--healthy-for", "30s"),
        "logs": advised("logs", own.argument),
        "overwrite": advised("reconcile", own.argument),
        "plan": advised("plan", "-f", "FILE"),
        "resume": advised("resume", root.argument),
        "retry": advised("reconcile", (top if root.status.phase == Phase.FAILED else root).argument),
        "rollback": advised("rollback", top.argument),
        "run": advised("reconcile", root.argument),
        "search": advised("search"),
        "sources": kubectl(own.key.namespace, "get", f"sources.{names.GROUP}"),
        "unpin": advised("rollback", top.argument, "--unpin"),
        "upgrade": advised("upgrade"),
        "wait": advised("wait", root.argument),
    }
    return [step.format(**words) for step in steps]


@dataclass(frozen=True)
class Link:
    """One object in the chain that leads from the symptom to the cause."""

    subject: Subject
    path: str
    relation: str = ""
    """How this object relates to the previous link, such as "it waits for"."""

    @property
    def kind(self) -> str:
        return self.subject.kind.name

    @property
    def phase(self) -> str:
        return self.subject.status.phase or "Pending"

    @property
    def health(self) -> str:
        health = health_of(self.subject)
        return health.state if health else ""

    @property
    def shown_phase(self) -> str:
        return shown_phase(self.phase, health_of(self.subject))


@dataclass(frozen=True)
class Explanation:
    chain: list[Link]
    reason: str
    cause: str
    next_steps: list[str]


def explain(view: View, subject: Subject) -> Explanation:
    trouble, status = trouble_of(subject), subject.status
    if not trouble or _unready_applied(view, subject):
        return _explain_phase(view, subject)
    is_degraded = trouble.state == HealthState.DEGRADED
    has_other_cause = status.reason not in (Reason.SUCCEEDED, Reason.SOAKING) and (
        status.reason != trouble.state or not trouble.is_broken
    )
    if not has_other_cause or (is_degraded and status.phase == Phase.SUCCEEDED):
        return _explain_health(view, subject, trouble)
    found = _explain_phase(view, subject)
    if is_degraded:
        return replace(found, cause=f"{found.cause}\nIt is also Degraded: {trouble.message}".lstrip())
    return found


def _explain_health(view: View, subject: Subject, health: Health) -> Explanation:
    """Follows the health down to the item that reports it."""
    chain = [Link(subject, path_of(view, subject))]
    while len(chain) <= MAX_NESTING + 1:
        parts = shown_below(view, chain[-1].subject)
        alike = [part for part in parts if part.status.health and part.status.health.state == health.state]
        if not alike:
            break
        named = (part for part in alike if part.status.health and part.status.health.cause == health.cause)
        items = (part for part in alike if health.cause and health.cause.originates_in(part))
        part = next(named, None) or next(items, alike[0])
        chain.append(
            Link(part, path_of(view, part), "its item" if isinstance(part, DeployItem) else "its part")
        )
    lineage, namespace = lineage_of(view, subject), subject.key.namespace
    top, owners = lineage[0], [own for own in lineage if not isinstance(own, DeployItem | Source)]
    steps = _worded([_HEALTH_ADVICE.get(health.state, _TARGET)], owners[-1], owners[0]) if owners else []
    whole = subject.argument if isinstance(subject, Fleet | Module) else chain[0].path
    steps.append(f"For the health of each object, run: {command(namespace, 'health', whole)}")
    if health.state == HealthState.DEGRADED and isinstance(top, Installation | Fleet):
        # A rollout that has halted is not in the history yet.
        enough = 2 if top.status.phase == Phase.SUCCEEDED else 1
        if len(top.status.history) >= enough and not top.spec.revision:
            steps.append(
                f"If the last change is the cause, undo it: {command(namespace, 'rollback', top.argument)}"
            )
    return Explanation(chain, health.state, health.cause.text if health.cause else "", steps)


def _unready_applied(view: View, subject: Subject) -> list[TopLevel]:
    """Returns what the root `bootstrap` has applied with success, and has not succeeded or is Degraded."""
    if not isinstance(subject, Installation) or subject.status.phase != Phase.SUCCEEDED:
        return []
    applied = applied_by(view, subject)
    return [top for top in applied if top.status.phase != Phase.SUCCEEDED or top.status.is_degraded]


def _explain_phase(view: View, subject: Subject) -> Explanation:
    if isinstance(subject, Installation):
        return _explain_installation(view, subject)
    if isinstance(subject, Module | Fleet):
        return _explain_owner(view, subject)
    link = Link(subject, path_of(view, subject))
    steps = []
    if isinstance(subject, Source) and subject.status.phase in FAILED_PHASES:
        poll = command(subject.key.namespace, "reconcile", subject.argument)
        steps = [f"Mend what the message names. To poll it at once, run: {poll}"]
    elif isinstance(owner := owner_of(view, subject), Installation):
        # The advice is for one cause, which may lie in another item.
        above = _explain_installation(view, owner)
        steps = above.next_steps if above.chain[-1].subject is subject else []
    return Explanation([link], subject.status.reason, message_of(subject), steps)


def _explain_installation(view: View, start: Installation) -> Explanation:
    if unready := _unready_applied(view, start):
        return _explain_applied(view, start, unready)
    chain, seen = [Link(start, start.path)], {start.key}
    own = start
    while (step := _towards_cause(view, own)) and step[0].key not in seen:
        own, relation = step
        seen.add(own.key)
        chain.append(Link(own, graph.path_from(start.key.namespace, own), relation))
    lineage, status = controls_of(view, own).lineage, own.status
    found = reported_outcome(own).cause
    reason, cause = found.reason, found.text if found.originates_in(own) else found.message
    for item in view.owned(DeployItem, own):
        if found.originates_in(item) or (reason == Reason.PROGRESSING and item.status.job_open):
            if (path := own.item_path(item.short_name)) != own.path:
                chain.append(Link(item, path, "its item"))
            cause = found.text
            break
    root, namespace = lineage[-1], own.key.namespace
    owner = owner_of(view, root)
    fleet = owner if isinstance(owner, Fleet) else None
    steps = [_ADVICE.get(reason, _FIX)]
    if paused := next((one for one in lineage if one.flag(names.PAUSED)), None):
        reason, cause = Reason.PAUSED, f"{paused.path} is paused"
        steps = [annotating(namespace, paused.kind.name, paused.name, names.PAUSED, on=False)]
    elif suspended := next((one for one in lineage if one.spec.suspend and not own.deleting), None):
        reason, cause = Reason.SUSPENDED, f"{suspended.path} is suspended"
        steps = [command(namespace, "resume", suspended.path)]
    elif status.observed_generation != own.metadata.generation:
        reason, cause = Reason.NOT_OBSERVED, "no controller has acted on its latest spec"
        steps = ["If that lasts, see that `landscaper controller` runs, and read its log."]
    elif status.phase == Phase.DELETE_FAILED:
        steps = ["Mend what the message names, or take the way out that it gives."]
    elif reason == Reason.WAITING_FOR_IMPORTERS and (not (fleet or root).deleting or owner is not fleet):
        # Only a part or a member goes, so a deletion with --cascade would take far more.
        steps = ["Delete those too, or remove their imports from it."]
    elif reason == Reason.PINNED and fleet and not fleet.spec.revision:
        retry = command(namespace, "reconcile", fleet.argument)
        steps = [f"Its Fleet has rolled it back. {_ADVICE[Reason.ROLLED_BACK].format(retry=retry)}"]
    elif (
        status.phase == Phase.FAILED
        and root.status.revision
        and not (root.status.rollback or root.spec.revision or root.spec.snapshot_ref)
    ):
        steps.append(f"Meanwhile, to go back to revision {root.status.revision}: {{rollback}}")
    if reason in (Reason.DEPLOY_FAILED, Reason.HOOK_FAILED, Reason.TIMEOUT):
        steps.append("For the output of its programs and pods, run: {logs}")
    return Explanation(chain, reason, cause, _worded(steps, own, root, fleet))


def _explain_applied(view: View, bootstrap: Installation, unready: list[TopLevel]) -> Explanation:
    """Goes on to what has failed or, failing that, to what waits for a person."""
    first = min(
        unready, key=lambda top: (top.status.phase not in FAILED_PHASES, not top.status.pending_approval)
    )
    below = explain(view, first)
    link = replace(below.chain[0], relation="it applies")
    if (namespace := first.key.namespace) != bootstrap.key.namespace:
        link = replace(link, path=f"{namespace}:{link.path}")
    return replace(below, chain=[Link(bootstrap, bootstrap.path), link, *below.chain[1:]])


def _explain_owner(view: View, owner: Module | Fleet) -> Explanation:
    """Explains a Module or a Fleet, whose cause is its own or that of one of its Installations."""
    cause, namespace = reported_outcome(owner).cause, owner.key.namespace
    link = Link(owner, owner.name)
    root = cause.path.partition("/")[0]
    if not cause.originates_in(owner) and (part := view.get(Installation, Key(namespace, root))):
        below = explain(view, part)
        return replace(below, chain=[link, replace(below.chain[0], relation="its part"), *below.chain[1:]])
    step = _ADVICE.get(cause.reason, f"Mend what the message names in the {owner.kind.name}.")
    if isinstance(owner, Fleet) and not owner.spec.revision:
        step = _FLEET_ADVICE.get(cause.reason, step)
        scheduled = next((wave.name for wave in owner.status.waves if wave.state == "Scheduled"), None)
        if scheduled and cause.reason == Reason.SCHEDULED:
            override = command(namespace, "promote", owner.name, scheduled, "--ignore-windows")
            step = f"Wait, or override a window: {override}"
    steps = [step]
    asked = isinstance(owner, Fleet) and owner.status.pending_approval
    if asked and cause.reason != Reason.WAITING_FOR_APPROVAL:
        steps.append("A later wave also waits for approval: {approve}")
    return Explanation([link], cause.reason, cause.text, _worded(steps, owner, owner))


def _towards_cause(view: View, own: Installation) -> tuple[Installation, str] | None:
    """Returns the next Installation on the way to the cause with its relation, or None at the end."""
    status, cause = own.status, reported_outcome(own).cause
    if own.spec.suspend and not own.deleting:
        return None
    if status.reason == Reason.WAITING_FOR_PREDECESSOR:
        upstream = _upstream(view, own)
        named = (one for one in upstream if one.name == cause.waiting_for)
        unready = (one for one in upstream if one.status.phase != Phase.SUCCEEDED)
        return next(((one, "it waits for") for found in (named, unready) for one in found), None)
    if status.reason == Reason.WAITING_FOR_IMPORTERS:
        importers = graph.successors(view, own)
        return (
            (importers[0], "it waits for") if importers and all(one.deleting for one in importers) else None
        )
    children = view.owned(Installation, own)
    named = (
        child
        for child in children
        if cause.originates_in(child)
        or cause.path.startswith(f"{child.path}/")
        # The item of a part has the part's own path.
        or (child.is_part and cause.path == child.path)
    )
    in_progress = status.reason in (Reason.PROGRESSING, Reason.DELETING)
    busy = [child for child in children if in_progress and child.status.phase != Phase.SUCCEEDED]
    busy.sort(key=lambda child: child.status.phase not in FAILED_PHASES)
    return next(((one, "its part") for found in (named, busy) for one in found), None)


def _upstream(view: View, own: Installation) -> list[Installation]:
    """Returns the direct and indirect predecessors, with the nearest first."""
    keys = list(graph.predecessors(view, own.key))
    seen = set(keys)
    for key in keys:
        fresh = [before for before in graph.predecessors(view, key) if before not in seen]
        seen.update(fresh)
        keys += fresh
    return [found for key in keys if (found := view.get(Installation, key))]
