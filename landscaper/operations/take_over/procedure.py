"""Runs a take-over from its checks to the last conversion, and reports what it does."""

from pathlib import Path

import structlog

from landscaper.api.builtin import WEBHOOKS
from landscaper.api.meta.base import utc_now
from landscaper.base.errors import BadInput, counted, printable
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client, key_of
from landscaper.operations.console import Console
from landscaper.operations.move import backups
from landscaper.operations.take_over import obstacles
from landscaper.operations.take_over.conversion import (
    CONTAINER,
    conversion_steps,
    removal_steps,
    remove_execution_kind,
)
from landscaper.operations.take_over.survey import executions_in, survey_of
from landscaper.runtime.crds import install_crds

log = structlog.get_logger()


async def refuse_gardeners_cluster(client: Client) -> None:
    if found := await executions_in(client):
        raise BadInput(
            f"this cluster has {counted(len(found), 'Execution')} of Gardener Landscaper; stop its "
            "controller, and pass --take-over to convert its landscape. Add --dry-run to see what that does"
        )


async def take_over(client: Client, console: Console, backup_folder: Path, dry_run: bool) -> bool:
    """Returns whether the landscape needs the container deployer."""
    survey = await survey_of(client)
    has_containers = any(item["spec"]["type"] == CONTAINER for item in survey.items)
    if not survey.executions:
        console.say("There are no Executions of Gardener Landscaper left to convert.")
        await remove_execution_kind(client.dry_run() if dry_run else client)
        return has_containers
    steps, removals = list(conversion_steps(survey)), list(removal_steps(survey))
    failing, unchecked = await obstacles.unable_to_run(client, survey)
    for line in unchecked:
        log.warning(line)
    for step in (*steps, *removals) if dry_run else ():
        console.say(f"would {step.description}")
    problems = [*await obstacles.running_processes(client), *obstacles.open_jobs(survey), *failing]
    _refuse([*problems, *([obstacles.WAY_OUT] if failing else [])])
    if dry_run:
        return has_containers
    folder = backup_folder / f"gardener-backup-{utc_now():%Y%m%d-%H%M%S-%f}"
    console.say(f"backup: {backups.save(survey.everything, folder)}")
    # Its server has stopped, so it would refuse every write.
    if survey.webhook:
        await client.delete(WEBHOOKS, key_of(survey.webhook))
    _refuse(await obstacles.answering_controller(client, key_of(survey.executions[0]).namespace))
    await install_crds(client)
    for batch in (steps, removals):
        await concurrently(lambda step: step.run(client), batch, 8)
    await remove_execution_kind(client)
    totals = counted(len(survey.installations), "Installation"), counted(len(survey.items), "DeployItem")
    console.say(f"converted: {', '.join(totals)}")
    console.say(
        "Deleting an Installation now waits for `landscaper approve` if it may destroy data. "
        "To delete without asking, as Gardener Landscaper does, add --set defaultDeletionPolicy=uninstall"
    )
    return has_containers


def _refuse(problems: list[str]) -> None:
    if problems:
        raise BadInput(printable("\n".join(["the landscape cannot be taken over yet:", *problems])))
