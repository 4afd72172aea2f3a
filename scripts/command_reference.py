"""Generates docs/reference/commands.md from the commands themselves."""

import inspect
from collections.abc import Iterator

import click

from landscaper.cli.main import landscaper

_EXPLAINED_ONCE = ("help", "kubeconfig", "context", "namespace")


def commands(parent: click.Context | None = None) -> Iterator[click.Context]:
    """Yields the context of every command that can be run, at any depth."""
    parent = parent or click.Context(landscaper, info_name="landscaper")
    assert isinstance(parent.command, click.Group)
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        assert command
        ctx = click.Context(command, parent, name)
        yield from commands(ctx) if isinstance(command, click.Group) else [ctx]


def command_sections() -> Iterator[str]:
    yield "Commands that reach a cluster also take `--kubeconfig`, `--context` and `-n`.\n"
    for ctx in commands():
        command = ctx.command
        usage = " ".join([ctx.command_path, *command.collect_usage_pieces(ctx)])
        records = (each.get_help_record(ctx) for each in command.params if each.name not in _EXPLAINED_ONCE)
        rows = [f"| `{_cell(flags)}` | {_cell(meaning)} |" for flags, meaning in filter(None, records)]
        table = ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []
        title = ctx.command_path.removeprefix("landscaper ")
        yield "\n".join([f"## {title}\n", f"`{usage}`\n", inspect.cleandoc(command.help or ""), "", *table])


def _cell(text: str) -> str:
    return text.replace("|", "\\|")
