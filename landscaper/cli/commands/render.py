"""`landscaper render` prints the DeployItems that files would produce, without a cluster."""

import click

from landscaper.cli import options
from landscaper.cli.files import local_sources
from landscaper.cli.files.offline import print_findings, render_files
from landscaper.cli.output.printing import print_data
from landscaper.formats import yaml
from landscaper.formats.folders import Folder


@click.command()
@options.files(required=False)
@options.kustomizations
@local_sources.option
@options.namespace
@options.output
def command(
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    sources: dict[str, Folder],
    namespace: str | None,
    output: str | None,
) -> int:
    """Prints the DeployItems that the files would make, without a cluster.

    What only a real run can know appears as <name>, and what may be sensitive as ***.
    """
    options.require_input(paths, kustomizations)
    result = render_files(paths, recursive, namespace, kustomizations, sources)
    print_findings(result)
    if result.errors:
        return 1
    if output == "json":
        print_data({"apiVersion": "v1", "kind": "List", "items": result.items}, output)
    else:
        click.echo("---\n".join(map(yaml.dump, result.items)), nl=False)
    return 0
