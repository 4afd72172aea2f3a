"""Finds what an object consists of, and what it is a part of."""

from collections.abc import Iterable
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet, WaveStatus
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput, suggestion
from landscaper.engine.core.controls import MAX_NESTING
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, Landscape, TopLevel, TypedKey, View
from landscaper.engine.fleet.members import members_of
from landscaper.engine.module.parts import parts_of

# The kinds whose state people look at.
Subject = TopLevel | DeployItem | Source


def top_level_keys(landscape: Landscape, namespace: str = "") -> list[TypedKey]:
    """Returns the Fleets, the Modules, and the root Installations that belong to neither."""
    view = View(landscape, {})
    modules = real_modules(landscape)
    taken = {part.key for module in modules for part in installations_of(view, module).values()}
    fleets, installations = landscape.stores[Fleet].objects, landscape.stores[Installation]
    taken |= {member.key for key in fleets for member in installations.lookup((names.FLEET, *key))}
    roots = [key for key, own in installations.objects.items() if not own.parent and key not in taken]
    found = {Installation: roots, Fleet: list(fleets), Module: [module.key for module in modules]}
    return [
        (model, key)
        for model in TOP_LEVEL_KINDS
        for key in sorted(found[model])
        if namespace in ("", key.namespace)
    ]


def installations_at(landscape: Landscape, paths: Iterable[str]) -> list[Installation]:
    """Returns the Installations at or below the paths, or without any, all. They are sorted by path."""
    found = sorted(landscape.stores[Installation].objects.values(), key=lambda own: own.path)
    known, wanted = {own.path for own in found}, [path.strip("/") for path in paths]
    for path in wanted:
        if path not in known:
            raise BadInput(f'there is no Installation "{path}"{suggestion(path, known)}')
    prefixes = tuple(f"{path}/" for path in wanted) or ("",)
    return [own for own in found if f"{own.path}/".startswith(prefixes)]


def real_modules(landscape: Landscape) -> list[Module]:
    """Leaves out the Modules that commands create for a dry run."""
    return [module for module in landscape.stores[Module].objects.values() if not module.spec.dry_run]


def installations_of(view: View, module: Module) -> dict[str, Installation]:
    """Returns a Module's Installations by the ID of their part, which is a release or a binding."""
    entry = names.MODULE_TARGET, module.key.namespace, names.label_value(module.spec.target)
    by_part = {
        own.metadata.annotations.get(names.MODULE_PART): own for own in view.find(Installation, *entry)
    }
    parts = [*(part.id for part in parts_of(module.status.modules)), *module.status.dropped]
    return {part: by_part[part] for part in parts if part in by_part}


def parts_below(view: View, subject: Subject) -> list[Installation | DeployItem]:
    if isinstance(subject, Installation):
        children = [child for child in view.owned(Installation, subject) if child is not subject]
        return [*view.owned(DeployItem, subject), *children]
    if isinstance(subject, Fleet):
        return [*view.find(Installation, names.FLEET, *subject.key)]
    return [*installations_of(view, subject).values()] if isinstance(subject, Module) else []


def shown_below(view: View, subject: Subject) -> list[Installation | DeployItem]:
    """Leaves out the item of a part. People know the two as one thing, under the part's path."""
    return [below for below in parts_below(view, subject) if shown_as(view, below) is below]


def shown_as(view: View, subject: Subject) -> Subject:
    """Returns the part if the subject is its item, and otherwise the subject."""
    owner = owner_of(view, subject) if isinstance(subject, DeployItem) else None
    return owner if owner and path_of(view, subject) == owner.path else subject


def item_of(view: View, subject: Subject) -> DeployItem | None:
    """Returns the item that does the work of a part, once it exists."""
    items = view.owned(DeployItem, subject) if isinstance(subject, Installation) and subject.is_part else []
    return next((item for item in items if path_of(view, item) == subject.path), None)


class WaveMembers(NamedTuple):
    status: WaveStatus | None
    """It is None for the members that have left the Fleet."""
    members: dict[str, Installation | None]


def waves_of(view: View, fleet: Fleet) -> list[WaveMembers]:
    members, left = members_of(view, fleet), fleet.status.left
    waves = [
        WaveMembers(wave, {name: members.get(name) for name in wave.members}) for wave in fleet.status.waves
    ]
    return [*waves, WaveMembers(None, {name: members.get(name) for name in left})] if left else waves


def applied_by(view: View, root: TopLevel | None) -> list[TopLevel]:
    """Returns the roots, Fleets and Modules that the root `bootstrap` keeps equal to a folder in git."""
    if not isinstance(root, Installation) or names.BOOTSTRAP not in root.metadata.labels:
        return []
    found: list[TopLevel] = [
        top
        for item in view.owned(DeployItem, root)
        for model in TOP_LEVEL_KINDS
        for top in view.find(model, "applied by", str(item.key))
        if names.BOOTSTRAP not in top.metadata.labels
    ]
    return sorted(found, key=lambda top: top.key)


def applied_keys(view: View, subjects: list[TypedKey]) -> list[TypedKey]:
    """Returns what the root `bootstrap` has applied, if it is among the subjects."""
    roots = (view.get(Installation, key) for _, key in subjects if key.name == names.BOOTSTRAP_NAME)
    return [(type(top), top.key) for root in roots for top in applied_by(view, root)]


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


def id_of(subject: Subject) -> str:
    return f"{subject.kind.name}/{subject.name}"


def short_name_of(subject: Subject) -> str:
    """Returns the name that tells the subject apart from the other parts of its owner."""
    own = subject.short_name if isinstance(subject, Installation | DeployItem) else subject.name
    return subject.metadata.annotations.get(names.FLEET_MEMBER, own)


def path_of(view: View, subject: Subject) -> str:
    """Returns the name that commands take, such as shop/database."""
    if isinstance(subject, DeployItem) and isinstance(owner := owner_of(view, subject), Installation):
        return owner.item_path(subject.short_name)
    return subject.path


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
    return [part for part in parts if isinstance(part, Installation) and part.status.pending_approval]


def tree_of(view: View, subject: Subject) -> list[Subject]:
    """Returns the subject, its parts, their parts, and so on."""
    tree, seen = [subject], {id(subject)}
    for owner in tree:
        fresh = [part for part in parts_below(view, owner) if id(part) not in seen]
        seen.update(map(id, fresh))
        tree += fresh
    return tree


def items_below(view: View, subject: Subject) -> list[DeployItem]:
    return [part for part in tree_of(view, subject) if isinstance(part, DeployItem)]
