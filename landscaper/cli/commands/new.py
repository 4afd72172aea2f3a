"""`landscaper new` writes a first landscape for a folder."""

import shlex
from pathlib import Path

import click

from landscaper.base.errors import printable
from landscaper.operations.files.first_landscape import write_first_landscape


@click.command()
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(exists=True, file_okay=False, path_type=Path), default="."
)
def new_command(folder: Path) -> None:
    """Writes DIR/landscape.yaml, with a part for each chart, Terraform module and folder of manifests in DIR.

    It leaves out what others use, such as subcharts and bases, and takes only one of several environments.
    It overwrites nothing.
    """
    file, notes = write_first_landscape(folder)
    click.echo(f"wrote {file}")
    for note in notes:
        click.echo(printable(f"note: {note}"), err=True)
    path = shlex.quote(str(file))
    click.echo(f"To try it on a local cluster: `landscaper up {shlex.quote(str(path))}`", err=True)
    click.echo(f"To deploy it: `landscaper apply -f {shlex.quote(str(path))} --wait`", err=True)
