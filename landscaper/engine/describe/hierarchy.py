"""Finds what an object consists of, and what it is a part of."""

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.engine.core.controls import MAX_NESTING
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, Landscape, TopLevel, TypedKey, View
from landscaper.engine.module.parts import parts_of

# The kinds whose state people look at.
Subject = TopLevel | DeployItem | Source


def top_level_keys(landscape: Landscape, namespace: str = "") -> list[TypedKey]:
    """Returns the Fleets, the Modules, and the root Installations that belong to neither."""
    view = View(landscape, {})
    modules: list[Module] = [
        each for each in landscape.stores[Module].objects.values() if not each.spec.dry_run
    ]
    taken = {each.key for module in modules for each in installations_of(view, module).values()}
    fleets, installations = landscape.stores[Fleet].objects, landscape.stores[Installation]
    taken |= {each.key for key in fleets for each in installations.lookup((names.FLEET, *key))}
    roots = [key for key, each in installations.objects.items() if not each.parent and key not in taken]
    found = {Installation: roots, Fleet: list(fleets), Module: [each.key for each in modules]}
    return [
        (model, key)
        for model in TOP_LEVEL_KINDS
        for key in sorted(found[model])
        if namespace in ("", key.namespace)
    ]


def installations_of(view: View, module: Module) -> dict[str, Installation]:
    """Returns a Module's Installations by the ID of their part, which is a release or a binding."""
    entry = names.MODULE_TARGET, module.key.namespace, names.label_value(module.spec.target)
    by_part = {
        each.metadata.annotations.get(names.MODULE_PART): each for each in view.find(Installation, *entry)
    }
    parts = [*(part.id for part in parts_of(module.status.modules)), *module.status.dropped]
    return {part: by_part[part] for part in parts if part in by_part}


def parts_below(view: View, subject: Subject) -> list[Installation | DeployItem]:
    if isinstance(subject, Installation):
        children = [each for each in view.owned(Installation, subject) if each is not subject]
        return [*children, *view.owned(DeployItem, subject)]
    if isinstance(subject, Fleet):
        return [*view.find(Installation, names.FLEET, *subject.key)]
    return [*installations_of(view, subject).values()] if isinstance(subject, Module) else []


def owner_of(view: View, subject: Subject) -> TopLevel | None:
    """A dependency that several Modules may share has no owner."""
    namespace, labels = subject.key.namespace, subject.metadata.labels
    if isinstance(subject, DeployItem):
        return view.get(Installation, Key(namespace, subject.installation or ""))
    if not isinstance(subject, Installation):
        return None
    if subject.parent:
        return view.get(Installation, Key(namespace, subject.parent))
    if names.FLEET in labels:
        return view.get(Fleet, Key(namespace, labels[names.FLEET]))
    modules = view.find(Module, "in", namespace) if names.MODULE_TARGET in labels else []
    return next((m for m in modules if m.status.installation == subject.name and not m.spec.dry_run), None)


def lineage_of(view: View, subject: Subject) -> list[Subject]:
    """Returns the subject's owners, outermost first, and then the subject."""
    lineage = [subject]
    # The bound also ends a loop that somebody made by editing labels.
    while len(lineage) <= MAX_NESTING and (owner := owner_of(view, lineage[0])):
        lineage.insert(0, owner)
    return lineage


def short_name_of(subject: Subject) -> str:
    """Returns the name that tells the subject apart from the other parts of its owner."""
    own = subject.short_name if isinstance(subject, Installation | DeployItem) else subject.name
    return subject.metadata.annotations.get(names.FLEET_MEMBER, own)


def path_of(view: View, subject: Subject) -> str:
    """Returns the name that commands take, such as shop/database/main."""
    owner = owner_of(view, subject) if isinstance(subject, DeployItem) else None
    return f"{owner.path}/{short_name_of(subject)}" if owner else subject.path


def awaiting_approval(view: View, subject: Subject) -> list[TopLevel]:
    """Returns the objects that `landscaper approve` would take, so that the subject can go on."""
    if isinstance(subject, Source):
        return []
    if isinstance(subject, DeployItem):
        owner, asked = owner_of(view, subject), subject.status.pending_approval
        return [owner] if owner and asked and owner.status.pending_approval == asked else []
    if subject.status.pending_approval or isinstance(subject, Installation):
        return [subject] if subject.status.pending_approval else []
    parts = parts_below(view, subject)
    return [each for each in parts if isinstance(each, Installation) and each.status.pending_approval]


def tree_of(view: View, subject: Subject) -> list[Subject]:
    """Returns the subject, its parts, their parts, and so on."""
    tree, seen = [subject], {id(subject)}
    for each in tree:
        fresh = [part for part in parts_below(view, each) if id(part) not in seen]
        seen.update(map(id, fresh))
        tree += fresh
    return tree


def items_below(view: View, subject: Subject) -> list[DeployItem]:
    return [each for each in tree_of(view, subject) if isinstance(each, DeployItem)]
