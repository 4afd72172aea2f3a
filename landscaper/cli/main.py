"""The entry point of the CLI. A command is imported only when it is called, so that `--help` is fast."""

import importlib
import os
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from landscaper import __version__
from landscaper.base.errors import BadInput, Unreadable, suggestion
from landscaper.base.imports import import_without
from landscaper.cli import options
from landscaper.kube.errors import ApiError
from landscaper.runtime.collector import collect_rarely

# Each command has its module in `commands`, and a summary.
_SECTIONS = {
    "Getting started": {
        "up": ("up", "Run a local control plane with Landscaper on it"),
        "init": ("init", "Install or upgrade Landscaper in a cluster"),
        "bootstrap": ("changes", "Keep the cluster equal to a folder in git"),
        "move": ("move", "Move a landscape to another cluster, back it up, or restore it"),
        "completion": ("completion", "Print the script that makes a shell complete these commands"),
    },
    "Files": {
        "new": ("new", "Write a first landscape for the charts, modules and manifests in a folder"),
        "create": ("create", "Write an Installation for a blueprint"),
        "schema": ("schema", "Print the JSON Schema of the files, for editors"),
        "validate": ("validate", "Check files, offline"),
        "test": ("offline", "Run the tests of blueprints, offline"),
        "render": ("offline", "Show the DeployItems that files make, offline"),
        "plan": ("plan", "Show what applying files would change"),
        "apply": ("changes", "Create or update the objects in files"),
        "push": ("push", "Publish component versions from an OCM constructor file"),
        "import": ("import_", "Convert a Flux stack or a Cluster Stack release"),
        "delete": ("changes", "Delete Installations, which uninstalls them"),
    },
    "Runs": {
        "status": ("reports", "Show the tree of Installations and items"),
        "ui": ("ui", "See the landscape in a browser, live"),
        "explain": ("reports", "Say why something is not ready, and what to do"),
        "health": ("health", "Say how deployed objects are, or judge those in files"),
        "logs": ("reports", "Show the output of Terraform, hooks, containers and failed pods"),
        "graph": ("graph", "Draw who imports what, from files or from the cluster"),
        "wait": ("runs", "Wait until Installations have succeeded"),
        "reconcile": ("runs", "Force a run"),
        "interrupt": ("controls", "Stop the current run"),
        "suspend": ("controls", "Start no more runs"),
        "resume": ("controls", "Undo `suspend`"),
        "approve": ("controls", "Let a step that waits for approval go on"),
        "promote": ("promote", "Send a revision of a Fleet to one of its waves"),
        "history": ("reports", "List the revisions that have succeeded"),
        "rollback": ("runs", "Restore a revision"),
        "state": ("state", "Read or replace the Terraform state of an item"),
    },
    "Modules": {
        "search": ("modules", "List what the catalogs offer"),
        "install": ("modules", "Install a module with its dependencies"),
        "upgrade": ("modules", "Move Modules to the newest versions that fit"),
        "uninstall": ("modules", "Remove Modules, and what only they need"),
        "list": ("modules", "Show what is installed, and who needs it"),
    },
    "Processes": {
        "controller": ("controller", "Run the core controller"),
        "webhook": ("webhook", "Run the admission webhook"),
        "deployer": ("deployer", "Run a deployer"),
        "ui-server": ("ui_server", "Serve the web view to a team, with sign-in"),
    },
}
_COMMANDS = {name: entry for commands in _SECTIONS.values() for name, entry in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f'there is no command "{name}"{suggestion(name, _COMMANDS)}')
        if name in _SECTIONS["Processes"]:
            # structlog loads these if they are installed. They take 6 MiB, and our logs use neither.
            import_without("structlog", "rich", "greenlet")
        module = importlib.import_module(f"landscaper.cli.commands.{_COMMANDS[name][0]}")
        command: click.Command = getattr(module, f"{name.replace('-', '_')}_command")
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        matching = [name for name in _COMMANDS if name.startswith(incomplete)]
        found = [CompletionItem(name, help=_COMMANDS[name][1]) for name in matching]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in commands.items()])


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="%(version)s")
@options.cluster
@click.pass_context
def landscaper(ctx: click.Context, /, **given: Any) -> None:
    """Installs whole landscapes on Kubernetes from blueprints."""
    # As with kubectl, the connection options may come before or after the command.
    ctx.default_map = {
        name: {option: value for option, value in given.items() if value} for name in _COMMANDS
    }


def main() -> None:
    collect_rarely()
    try:
        sys.exit(landscaper(prog_name="landscaper", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (BadInput, Unreadable, ApiError, OSError) as error:
        about_file = isinstance(error, OSError) and error.filename
        sys.exit(f"error: {error.filename}: {error.strerror}" if about_file else f"error: {error}")  # type: ignore[union-attr]
