"""`landscaper deployer` runs one deployer."""

from dataclasses import replace
from typing import Any

import click

from landscaper.api.meta.parsing import parse
from landscaper.apply.health.checks import parse_rules
from landscaper.base.errors import located
from landscaper.cli import options
from landscaper.cli.service import run_service, service_options
from landscaper.cli.session import connected
from landscaper.deployer.loading import load_deployer, short_name
from landscaper.deployer.runner import Runner
from landscaper.deployer.scope import Scope, Selector
from landscaper.formats import yaml
from landscaper.kube.client import Client
from landscaper.pods.manifest import PodSettings
from landscaper.runtime.shards import Shard, Share


@click.command()
@click.argument("name")
@click.option("--namespaces", metavar="NAME,...", default="", help="Serve only these; by default all.")
@click.option("--target-names", metavar="NAME,...", default="", help="Serve only Targets with these names.")
@click.option(
    "--target-labels", metavar="SELECTOR", default="", help="Only Targets whose labels match a=b,c!=d,e,!f."
)
@click.option("--target-annotations", metavar="SELECTOR", default="", help="The same for annotations.")
@click.option("--pod-settings", metavar="JSON", help="Lets the deployer start pods; the chart sets it.")
@click.option("--health-rules", metavar="JSON", help="Rules for the health of kinds; the chart sets it.")
@options.duration(
    "--health-grace", "30s", "How long trouble lasts before it is Degraded; 0 turns health off."
)
@service_options
@connected
async def deployer_command(
    client: Client,
    name: str,
    namespaces: str,
    target_names: str,
    target_labels: str,
    target_annotations: str,
    pod_settings: str | None,
    health_rules: str | None,
    health_grace: float,
    shard: Shard,
    **service: Any,
) -> None:
    """Runs a deployer: manifest, helm, terraform, container, another that is installed, or a .py file."""
    deployer, name = load_deployer(name), short_name(name)
    scope = Scope(
        options.comma_separated(namespaces),
        options.comma_separated(target_names),
        Selector.parse(target_labels),
        Selector.parse(target_annotations),
        shard,
    )
    with located("--pod-settings"):
        pods = parse(PodSettings, yaml.load_small(pod_settings), []) if pod_settings else None
    with located("--health-rules"):
        rules = parse_rules(health_rules) if health_rules else ()
    everywhere = replace(scope, namespaces=()).identity(name)
    await run_service(
        client,
        Share(f"deployer-{scope.identity(name)}", shard, scope.namespaces, f"deployer-{everywhere}"),
        lambda fetcher: Runner(name, deployer, fetcher, scope, pods, rules, health_grace).run(),
        **service,
    )
