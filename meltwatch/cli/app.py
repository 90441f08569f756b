"""The `meltwatch` command.

Each command imports its dependencies when it runs, so that `--help` starts quickly and the offline
commands do not load the POSIX-only service.
"""

import io
import sys

import typer

from meltwatch.cli import (
    analyze,
    bench,
    check_gpu,
    depth,
    doctor,
    evaluate,
    records,
    serve,
    simulate,
    teach,
    train,
)
from meltwatch.core.errors import MeltwatchError

ERROR_EXIT_STATUS = 2

app = typer.Typer(
    description="Monitor the penetration of laser welds, and plan groove depths.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_module in (
    serve,
    analyze,
    simulate,
    train,
    evaluate,
    teach,
    depth,
    records,
    doctor,
    bench,
    check_gpu,
):
    app.add_typer(command_module.commands)


@app.callback()
def _configure_stdout() -> None:
    # The output repeats users' text, which the locale's encoding may be unable to represent.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def main() -> None:
    """Run the command in `sys.argv`. An expected error prints one line and exits with status 2."""
    try:
        app()
    except (MeltwatchError, OSError) as error:
        typer.echo(f"Error: {' '.join(str(error).splitlines())}", err=True)
        sys.exit(ERROR_EXIT_STATUS)
