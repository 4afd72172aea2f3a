"""Runs a take-over from its checks to the last conversion, and prints what it does."""

from pathlib import Path

import click

from landscaper.api.builtin import WEBHOOKS
from landscaper.api.meta.base import utc_now
from landscaper.cli.cluster.move import backups
from landscaper.cli.cluster.take_over import obstacles
from landscaper.cli.cluster.take_over.conversion import (
    CONTAINER,
    conversion_steps,
    removal_steps,
    remove_execution_kind,
)
from landscaper.cli.cluster.take_over.survey import executions_in, survey_of
from landscaper.cli.output.printing import counted, printable
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client, key_of
from landscaper.runtime.crds import install_crds
from landscaper.runtime.tasks import each


async def refuse_gardeners_cluster(client: Client) -> None:
    if found := await executions_in(client):
        raise BadInput(
            f"this cluster has {counted(len(found), 'Execution')} of Gardener Landscaper; stop its "
            "controller, and pass --take-over to convert its landscape. Add --dry-run to see what that does"
        )


async def take_over(client: Client, backup_folder: Path, dry_run: bool) -> bool:
    """Returns whether the landscape needs the container deployer."""
    survey = await survey_of(client)
    has_containers = any(each["spec"]["type"] == CONTAINER for each in survey.items)
    if not survey.executions:
        click.echo("There are no Executions of Gardener Landscaper left to convert.")
        await remove_execution_kind(client.dry_run() if dry_run else client)
        return has_containers
    steps, removals = list(conversion_steps(survey)), list(removal_steps(survey))
    failing, unchecked = await obstacles.unable_to_run(client, survey)
    for line in unchecked:
        click.echo(printable(f"warning: {line}"), err=True)
    for step in (*steps, *removals) if dry_run else ():
        click.echo(f"would {step.description}")
    problems = [*await obstacles.running_processes(client), *obstacles.open_jobs(survey), *failing]
    _refuse([*problems, *[obstacles.WAY_OUT] * bool(failing)])
    if dry_run:
        return has_containers
    folder = backup_folder / f"gardener-backup-{utc_now():%Y%m%d-%H%M%S-%f}"
    click.echo(f"backup: {backups.save(survey.everything, folder)}")
    # Its server has stopped, so it would refuse every write.
    if survey.webhook:
        await client.delete(WEBHOOKS, key_of(survey.webhook))
    _refuse(await obstacles.answering_controller(client, key_of(survey.executions[0]).namespace))
    await install_crds(client)
    for batch in (steps, removals):
        await each(lambda step: step.run(client), batch, 8)
    await remove_execution_kind(client)
    totals = counted(len(survey.installations), "Installation"), counted(len(survey.items), "DeployItem")
    click.echo(f"converted: {', '.join(totals)}")
    click.echo(
        "Deleting an Installation now waits for `landscaper approve` if it may destroy data. "
        "To delete without asking, as Gardener Landscaper does, add --set defaultDeletionPolicy=uninstall"
    )
    return has_containers


def _refuse(problems: list[str]) -> None:
    if problems:
        raise BadInput(printable("\n".join(["the landscape cannot be taken over yet:", *problems])))
