"""`landscaper apply` creates or updates the objects in files."""

import click

from landscaper.cli import options
from landscaper.cli.cluster.apply import apply_files
from landscaper.cli.cluster.session import connected
from landscaper.cli.cluster.wait import follow
from landscaper.cli.files.objects import load_objects
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TypedKey
from landscaper.engine.holds import HeldBack, Holdable
from landscaper.kube.client import Client


@click.command()
@options.files(required=False)
@options.kustomizations
@options.waiting(default=False)
@connected
async def command(
    client: Client,
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    wait: bool,
    timeout: float,
) -> None:
    """Creates or updates the objects in files. A root's blueprint.path is packed into its Installation.

    --wait waits for the Installations in the files, or without any, for all of the namespace.
    """
    options.require_input(paths, kustomizations)
    loaded = load_objects(paths, recursive, kustomizations)
    applied = await apply_files(client, loaded)

    def is_pinned_by_file(subject: Holdable, _: HeldBack) -> bool:
        return any(
            (given.obj["kind"], given.obj["metadata"]["name"]) == (subject.kind.name, subject.name)
            and given.obj["spec"].get("revision")
            for given in loaded
        )

    if wait:
        subjects: list[TypedKey] = [
            (model, key) for kind, key in applied for model in TOP_LEVEL_KINDS if kind == model.kind
        ]
        for namespace in sorted({key.namespace for _, key in applied if key.namespace}):
            own = [subject for subject in subjects if subject[1].namespace == namespace]
            await follow(client, namespace, own, timeout, is_excused=is_pinned_by_file)
