"""`landscaper push` builds OCM component versions and publishes them to an OCI registry."""

import asyncio
from pathlib import Path
from typing import Any

import click

from landscaper.cli import options, terminal
from landscaper.operations.files.push import push


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--to", "destination", required=True, metavar="REPO", help="Such as registry.example.com/platform."
)
@click.option(
    "--plain-http", is_flag=True, help="Use HTTP without TLS. A registry on loopback needs no flag."
)
@click.option("--overwrite", is_flag=True, help="Replace a version that exists with other content.")
@options.variables
def push_command(**given: Any) -> None:
    """Builds the component versions in an OCM constructor file, and publishes them.

    It uses the credentials of `docker login`.
    """
    asyncio.run(push(terminal, **given))
