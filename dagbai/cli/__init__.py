"""The command-line interface, with one module for each command."""

from importlib import import_module
from typing import Any

import click

from dagbai.exceptions import DagbaiError, redact_passwords

COMMAND_NAMES = (
    "arms",
    "check",
    "convert",
    "estimate",
    "explain",
    "pilot",
    "plan",
    "sample",
    "select",
    "simulate",
    "study",
    "template",
)


class _InputError(click.ClickException):
    exit_code = 2


class _MainGroup(click.Group):
    """A group that reports a DagbaiError with exit code 2, and redacts passwords in errors."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import only the command that runs, or all of them to suggest one for an unknown name."""
        for name in [cmd_name] if cmd_name in COMMAND_NAMES else COMMAND_NAMES:
            self.add_command(getattr(import_module(f"dagbai.cli.{name}"), name))
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DagbaiError as error:
            raise _InputError(str(error)) from None
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            raise click.UsageError(redact_passwords(error.format_message()), error.ctx) from None


@click.group(
    cls=_MainGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dagbai")
def main() -> None:
    """Find the cheapest way to measure a causal effect, from a graph, prices and any data."""
