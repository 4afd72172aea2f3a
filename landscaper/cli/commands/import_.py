"""`landscaper import` converts Flux stacks and Cluster Stack releases."""

import asyncio
import tempfile
from functools import cache
from pathlib import Path

import click

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.cli import options
from landscaper.cli.files import local_sources
from landscaper.cli.output.printing import printable
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.importers.cluster_stack import import_stack
from landscaper.importers.flux.installations import converted
from landscaper.importers.flux.reader import Reader
from landscaper.importers.flux.repositories import LocalCheckout, Repositories
from landscaper.importers.flux.settings import FluxSettings
from landscaper.importers.flux.stack import Stack
from landscaper.importers.flux.wiring import Wiring
from landscaper.sandbox.tools import program
from landscaper.sdk.checkouts import write_folder
from landscaper.sources.blueprint_folders import folder_at, packed_folder

_OWN_TARGET = "local"


@click.group()
def command() -> None:
    """Converts the files of other tools. What cannot be carried over is named on standard error."""


@command.command("flux")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The top of the repository; by default that of the checkout with PATH, or else this folder.",
)
@click.option(
    "--repository", metavar="URL", help="For GitRepositories that the files do not define; by default --root."
)
@click.option(
    "--target",
    metavar="NAME",
    help="Deploy to this Target, in place of a new one for Landscaper's own cluster.",
)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="The namespace for the output. Without it or --target, apply the output to default.",
)
@click.option(
    "--default-service-account",
    metavar="NAME",
    default="",
    help="As the flag of Flux's controllers. By default, it is looked for in the files.",
)
@click.option("--offline", is_flag=True, help="Fetch no other repository to look for Flux objects in it.")
@local_sources.option
@options.variables
def flux(
    paths: tuple[Path, ...],
    root: Path | None,
    repository: str | None,
    target: str | None,
    namespace: str | None,
    default_service_account: str,
    offline: bool,
    sources: dict[str, Folder],
    variables: dict[str, str],
) -> None:
    """Prints Sources and Installations for the Kustomizations and HelmReleases in files and folders."""
    first = paths[0].resolve()
    root = (
        root or next((each for each in (first, *first.parents) if (each / ".git").exists()), Path())
    ).resolve()

    stack = Stack(settings=FluxSettings(default_service_account))
    addresses, branch = local_sources.origin_of(root)
    addresses += (repository,) if repository else ()
    local = LocalCheckout(root, cache(lambda: local_sources.read_checkout(root)), addresses, branch)

    async def read(scratch: Path) -> None:
        repositories = Repositories(stack, local, scratch, sources, offline)
        await Reader(stack, repositories, await program("kustomize"), variables).read(list(paths))

    with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
        asyncio.run(read(Path(scratch).resolve()))
    home = None if target else namespace or "default"
    objects = converted(Wiring(stack, repository or str(root), target or _OWN_TARGET, home))
    for obj in objects if namespace else ():
        obj["metadata"]["namespace"] = namespace
    click.echo("---\n".join(map(yaml.dump, [*(_own_cluster(home) if home else []), *objects])), nl=False)
    _print_notes(stack.notes)


@command.command("cluster-stack")
@click.argument("release", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--to",
    "parent",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where its folder goes.",
)
@click.option(
    "--target", metavar="NAME", default="management", show_default=True, help="The Target with Cluster API."
)
def cluster_stack(release: Path, parent: Path, target: str) -> None:
    """Writes a folder with blueprints for the class and the clusters of a Cluster Stack release."""
    stack = import_stack(release, packed_folder(folder_at("builtin:cluster-api/cluster")), target)
    if (folder := parent / stack.name).exists():
        raise BadInput(f"{folder} exists; remove it, or give another --to")
    write_folder(Folder(stack.files), folder)
    click.echo(f"wrote {folder}: apply class.yaml, then start a cluster from example/cluster.yaml")
    _print_notes(stack.notes)


def _print_notes(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        click.echo(printable(f"note: {note}"), err=True)


def _own_cluster(namespace: str) -> list[Json]:
    """Returns a Target for Landscaper's own cluster, with cluster-admin rights as Flux's controllers have."""
    account = {"name": "stack-deployer", "namespace": namespace}
    rbac = "rbac.authorization.k8s.io"
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": account["name"] + ("" if namespace == "default" else f"-{namespace}")},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", **account}],
        },
        {
            "apiVersion": names.API_VERSION,
            "kind": "Target",
            "metadata": {"name": _OWN_TARGET, "namespace": account["namespace"]},
            "spec": {
                "type": names.KUBERNETES_CLUSTER,
                "config": {"selfConfig": {"serviceAccount": {"name": account["name"]}}},
            },
        },
    ]
