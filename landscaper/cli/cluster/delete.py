"""Deletes Installations, Fleets and Modules, for `delete` and `uninstall`."""

from collections.abc import Sequence

import click

from landscaper.api import names
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Key
from landscaper.cli.cluster.session import annotate, typed_keys
from landscaper.cli.cluster.wait import follow
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.graph import successors
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, Landscape, TopLevel, View
from landscaper.engine.module.parts import parts_of
from landscaper.formats.errors import BadInput, listed_briefly
from landscaper.kube.client import Client, key_of


async def delete_all(
    client: Client, named: Sequence[TopLevel], cascade: bool, without_uninstall: bool, timeout: float | None
) -> None:
    """Without a timeout it does not wait."""
    to_delete = await _with_importers(client, named, cascade)
    for top in to_delete:
        if without_uninstall:
            await annotate(client, top, names.DELETE_WITHOUT_UNINSTALL, "true")
        await client.delete(top.kind, top.key, top.metadata.uid)
        click.echo(f"{top.kind.name.lower()}/{top.name} is being deleted")
    for namespace in sorted({each.key.namespace for each in to_delete}):
        if timeout is not None:
            subjects = typed_keys(each for each in to_delete if each.key.namespace == namespace)
            await follow(client, namespace, subjects, timeout, until_gone=True)


async def _with_importers(client: Client, named: Sequence[TopLevel], cascade: bool) -> list[TopLevel]:
    """Importers come first, so that an interrupted command leaves nobody without an exporter."""
    landscape = Landscape()
    for namespace in {each.key.namespace for each in named}:
        for model in (*TOP_LEVEL_KINDS, DataObject, Target):
            for obj in await client.list_all(model.kind, namespace):
                landscape.observe(model, key_of(obj), model.model_validate(obj))
    view, to_delete = View(landscape, {}), {(type(each), each.key): each for each in named}
    for top in named:
        if isinstance(top, Installation) and (makers := _makers_of(view, top)):
            raise BadInput(f"{top.path} would be made again by {_remaker(top, makers[0])}")
    frontier = list(to_delete.values())
    for top in frontier:
        # What Modules share stays by itself, and what imports from one names it in its status.
        own = [top] if isinstance(top, Installation) else []
        own += view.find(Installation, names.FLEET, *top.key) if isinstance(top, Fleet) else []
        roots = (controls_of(view, each).lineage[-1] for first in own for each in successors(view, first))
        holders = {
            (type(each), each.key): each
            for root in roots
            for each in _makers_of(view, root) or [root]
            if not each.deleting and (type(each), each.key) not in to_delete
        }
        if cascade:
            to_delete |= holders
            frontier += holders.values()
        elif holders and not top.flag(names.DELETE_IGNORE_SUCCESSORS):
            raise BadInput(
                f"{top.name} is still needed by "
                f"{listed_briefly(sorted(each.name for each in holders.values()))}; "
                "change them first, or delete them too with --cascade"
            )
    return frontier[::-1] if cascade else frontier


def _makers_of(view: View, installation: Installation) -> list[TopLevel]:
    if installation.parent:
        return [controls_of(view, installation).lineage[-1]]
    if member := installation.metadata.annotations.get(names.FLEET_MEMBER):
        fleet = view.get(
            Fleet, Key(installation.key.namespace, installation.metadata.labels.get(names.FLEET, ""))
        )
        return [fleet] if fleet and member not in fleet.status.left else []
    part, namespace = installation.metadata.annotations.get(names.MODULE_PART), installation.key.namespace
    return [
        module
        for module in (view.find(Module, "in", namespace) if part else ())
        if names.label_value(module.spec.target) == installation.metadata.labels.get(names.MODULE_TARGET)
        and not module.spec.dry_run
        and any(each.id == part for each in parts_of(module.status.modules))
    ]


def _remaker(installation: Installation, maker: TopLevel) -> str:
    if installation.parent:
        return "its parent; remove it from that blueprint"
    return f"the {maker.kind.name} {maker.name}; change or delete that"
