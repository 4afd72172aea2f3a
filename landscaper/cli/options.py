"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from landscaper.formats.durations import parse_duration
from landscaper.formats.errors import BadInput

F = TypeVar("F", bound=Callable[..., Any])


def seconds(text: str) -> float:
    try:
        return parse_duration(text).total_seconds()
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combines several click options into one decorator."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


# Nothing is checked here. The type makes the shell complete file names.
PATH = click.Path(readable=False)

namespace = click.option("-n", "--namespace", metavar="NAME", help="In place of the context's namespace.")
all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
cluster = combined(
    click.option("--kubeconfig", type=PATH, metavar="FILE", help="In place of KUBECONFIG or ~/.kube/config."),
    click.option("--context", metavar="NAME", help="A context of the kubeconfig."),
    namespace,
)
timeout = click.option(
    "--timeout",
    type=seconds,
    default="10m",
    show_default=True,
    metavar="DURATION",
    help="How long to wait; 0 is for ever.",
)
allow_local_sources = click.option(
    "--allow-local-sources", is_flag=True, help="Let Sources name git repositories on this machine."
)
output = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data in this format."
)


def waiting(default: bool) -> Callable[[F], F]:
    return combined(
        click.option("--wait/--no-wait", default=default, show_default=True, help="Wait for the end."),
        timeout,
    )


def files(required: bool = True) -> Callable[[F], F]:
    return combined(
        click.option(
            "-f",
            "--filename",
            "paths",
            type=PATH,
            multiple=True,
            required=required,
            metavar="PATH",
            help="A file, a folder, or - for standard input.",
        ),
        click.option("-R", "--recursive", is_flag=True, help="Also read subfolders that are no blueprints."),
    )


kustomizations = click.option(
    "-k",
    "--kustomize",
    "kustomizations",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A folder with a kustomization, in place of files.",
)


def require_input(*given: object) -> None:
    if not any(given):
        raise click.UsageError("Missing option '-f' / '--filename', or '-k' / '--kustomize'.")


def comma_separated(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(",") if word.strip())


def _parse_assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for bad in (each for each in given if "=" not in each):
        raise BadInput(f'--set takes NAME=VALUE, not "{bad}"')
    return dict(each.split("=", 1) for each in given)


variables = click.option(
    "--set",
    "variables",
    multiple=True,
    callback=_parse_assignments,
    metavar="NAME=VALUE",
    help="Fills in ${NAME}.",
)
