"""`landscaper completion` prints the completion script for a shell."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(ctx: click.Context, shell: str) -> None:
    """Prints a script that completes commands, options and the names of Installations.

    Put this into your shell's start-up file: eval "$(landscaper completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "landscaper", "_LANDSCAPER_COMPLETE").source())
