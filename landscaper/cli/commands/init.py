"""`landscaper init` installs or upgrades Landscaper's CRDs and its Helm chart."""

import json
import tempfile
from pathlib import Path

import click

from landscaper.api import crds
from landscaper.api.builtin import NAMESPACE
from landscaper.api.meta.base import Key
from landscaper.cli import options
from landscaper.cli.cluster.session import connected
from landscaper.cli.cluster.take_over import procedure
from landscaper.cli.files.values import given_values, value_options
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.connection import kubeconfig_for
from landscaper.runtime.bundled import HOME_NAMESPACE, bundled
from landscaper.runtime.crds import install_crds
from landscaper.runtime.programs import run_program
from landscaper.sandbox.tools import program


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
@value_options("the chart's values")
@options.waiting(default=True)
@connected
async def command(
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
    has_namespace = crds_only or dry_run or await client.get(NAMESPACE, Key("", namespace))
    if not has_namespace and not values.get("image"):
        raise BadInput("give --image, or --crds-only to run the processes yourself")
    if take_over and await procedure.take_over(client, backup_dir, dry_run):
        values.setdefault("deployers", {}).setdefault("container", {}).setdefault("enabled", True)
    if dry_run:
        return
    if not values.get("managementKubeconfigSecret"):
        await procedure.refuse_gardeners_cluster(client)
        await install_crds(client)
        click.echo(f"served: {', '.join(model.kind.name for model in crds.KINDS)}")
    if crds_only:
        return
    if not has_namespace:
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        await client.create(NAMESPACE, {"metadata": {"name": namespace, "labels": restricted}})
    with tempfile.TemporaryDirectory(prefix="landscaper-") as folder:
        home = Path(folder)
        (home / "kubeconfig").write_text(json.dumps(await kubeconfig_for(client.connection)))
        (home / "values.json").write_text(json.dumps(values, ensure_ascii=False))
        helm = [await program("helm"), "upgrade", "--install", "landscaper", str(bundled("deploy/chart"))]
        helm += ["--kubeconfig=kubeconfig", f"--namespace={namespace}", "--values=values.json"]
        helm += ["--reset-then-reuse-values", *["--wait", f"--timeout={int(timeout) or 10**6}s"] * wait]
        ran = await run_program(helm, home, network=True)
    if ran.status:
        raise BadInput(f"helm: {ran.errors.removeprefix('Error: ')}")
    click.echo(f"Landscaper is {'running' if wait else 'installed'} in the namespace {namespace}")
