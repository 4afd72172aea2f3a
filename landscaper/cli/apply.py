import click

from landscaper.api import names
from landscaper.api.base import Key, Kind
from landscaper.api.builtin import CRD
from landscaper.api.installation import Installation
from landscaper.apply.readiness import wait_until_ready
from landscaper.cli import options
from landscaper.cli.files import Loaded, load_objects
from landscaper.cli.following import follow
from landscaper.cli.session import NOT_INSTALLED, connected
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, UnknownKind
from landscaper.runtime.tasks import each

_MANAGER = "landscaper-cli"


@click.command()
@options.files()
@click.option("--wait", is_flag=True, help="Wait until the Installations of these namespaces have succeeded.")
@options.timeout
@connected
async def command(
    client: Client, paths: tuple[str, ...], recursive: bool, wait: bool, timeout: float
) -> None:
    """Creates or updates the objects in files. A root's blueprint.path is packed into its Installation."""
    applied = await apply_files(client, load_objects(paths, recursive))
    if wait:
        roots = [key for kind, key in applied if kind == Installation.kind]
        for namespace in sorted({key.namespace for _, key in applied if key.namespace}):
            await follow(client, namespace, [key for key in roots if key.namespace == namespace], timeout)


async def apply_files(client: Client, loaded: list[Loaded]) -> list[tuple[Kind, Key]]:
    """Installations go last, so that they do not start on the old values of what they import."""

    async def apply_one(given: Loaded) -> tuple[Kind, Key]:
        obj = given.obj
        try:
            kind = await client.kind(obj["apiVersion"], obj["kind"])
            metadata = {name: value for name, value in obj["metadata"].items() if name != "namespace"}
            if kind.namespaced:
                metadata["namespace"] = obj["metadata"].get("namespace") or client.connection.namespace
            live = await client.apply(kind, obj | {"metadata": metadata}, _MANAGER)
        except ApiError as error:
            ours = isinstance(error, UnknownKind) and obj["apiVersion"] == names.API_VERSION
            raise BadInput(NOT_INSTALLED if ours else f"{given.place}: {error}") from None
        if "deletionTimestamp" in live["metadata"]:
            raise BadInput(
                f'the {kind.name} "{metadata["name"]}" is being deleted, which cannot be undone; '
                "apply it again once it is gone"
            )
        if kind == CRD:
            await wait_until_ready(client, {(kind, key_of(live)): live}, lambda _: None)
        click.echo(f"{kind.name.lower()}/{metadata['name']} applied")
        if kind == Installation.kind and live["spec"].get("revision") != obj["spec"].get("revision"):
            click.echo(
                f"warning: {metadata['name']} stays on revision {live['spec']['revision']}; "
                f"to follow this spec, run: landscaper rollback {metadata['name']} --unpin",
                err=True,
            )
        return kind, key_of(live)

    def stage(given: Loaded) -> int:
        return {"Namespace": 0, CRD.name: 0, Installation.kind.name: 2}.get(given.obj["kind"], 1)

    return [
        done
        for number in range(3)
        for done in await each(apply_one, [x for x in loaded if stage(x) == number])
    ]
