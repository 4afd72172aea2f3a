"""`landscaper init` installs or upgrades Landscaper's CRDs and its Helm chart."""

from pathlib import Path

import click

from landscaper.cli import options, terminal
from landscaper.cli.session import connected
from landscaper.kube.client import Client
from landscaper.operations import init
from landscaper.operations.files.values import given_values
from landscaper.operations.take_over import procedure
from landscaper.runtime.bundled import HOME_NAMESPACE


@click.command()
@click.option("--crds-only", is_flag=True, help="Install the CustomResourceDefinitions and nothing else.")
@click.option(
    "--image", metavar="REF", help="Built from deploy/Dockerfile. An upgrade keeps it unless it is given."
)
@click.option(
    "--take-over", is_flag=True, help="Convert the landscape of a stopped Gardener Landscaper in place."
)
@click.option(
    "--dry-run", is_flag=True, help="With --take-over: only list what it would do, and what is in its way."
)
@click.option(
    "--backup-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="With --take-over: where to write the backup; by default the current folder.",
)
@options.values("the chart's values")
@options.waiting(default=True)
@connected
async def init_command(
    client: Client,
    crds_only: bool,
    image: str | None,
    take_over: bool,
    dry_run: bool,
    backup_dir: Path,
    value_files: tuple[str, ...],
    assignments: tuple[str, ...],
    wait: bool,
    timeout: float,
) -> None:
    """Installs or upgrades Landscaper's kinds, and its Helm chart in -n or else landscaper-system.

    An upgrade keeps the values that were given before.
    """
    namespace = click.get_current_context().params["namespace"] or HOME_NAMESPACE
    values = given_values({"image": image} if image else {}, value_files, assignments)
    if dry_run and not take_over:
        raise click.UsageError("--dry-run needs --take-over")
    if not (crds_only or dry_run):
        await init.require_image(client, namespace, values)
    if take_over and await procedure.take_over(client, terminal, backup_dir, dry_run):
        values.setdefault("deployers", {}).setdefault("container", {}).setdefault("enabled", True)
    if dry_run:
        return
    if not values.get("managementKubeconfigSecret"):
        click.echo(f"served: {', '.join(await init.install_kinds(client))}")
    if not crds_only:
        await init.install_chart(client, namespace, values, timeout if wait else None)
        click.echo(f"Landscaper is {'running' if wait else 'installed'} in the namespace {namespace}")
