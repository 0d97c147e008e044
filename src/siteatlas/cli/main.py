"""The `siteatlas` program: loads its commands, and maps every outcome to an exit status."""

import os
import signal
import sys
from importlib import import_module
from pkgutil import iter_modules
from types import FrameType
from typing import NoReturn
lazy import traceback

import click

from siteatlas.cli import commands
from siteatlas.cli.config import add_config_options
from siteatlas.cli.console import ExitStatus, print_error, print_problems
from siteatlas.cli.streams import flush_standard_streams, open_standard_streams
from siteatlas.core.errors import SitemapError, format_flag, use_option_style
from siteatlas.core.files import track_inputs
from siteatlas.core.process import tune_process
from siteatlas.core.version import __version__

_EPILOG = """\b
Exit status: 0 done and complete; 1 a gate failed; 2 invalid usage, or nothing
could be read; 3 incomplete (what could be read was written)."""


class _CommandGroup(click.Group):
    """Each module of `cli.commands` is a command, which is imported only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return add_config_options(command)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:  # click suggests only among the commands that are loaded.
            raise click.NoSuchCommand(args[0], possibilities=self.list_commands(ctx), ctx=ctx) from None


@add_config_options
@click.group(
    cls=_CommandGroup,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="siteatlas %(version)s")
def cli() -> None:
    """Find, read, compare, audit and write sitemaps.

    A SOURCE is a domain, a URL, a file, a build directory, a table of URLs, a snapshot, or - for standard input.
    """


def run_command(arguments: list[str] | None = None) -> int:
    """Run one command in this process, and return its exit status."""
    try:
        with use_option_style(format_flag), track_inputs():
            status = cli.main(arguments, "siteatlas", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except SitemapError as error:
        print_problems([problem for problem in error.problems if problem.message != error.message])
        print_error(f"{error} [{error.code}]")
    except click.ClickException as error:
        error.show()
    except click.Abort, KeyboardInterrupt:
        return ExitStatus.INTERRUPTED
    except SystemExit as request:  # click ends shell completion this way.
        return ExitStatus.FAILED if request.code else ExitStatus.DONE
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    return ExitStatus.FAILED


def main() -> NoReturn:
    """The entry point of a process that runs one command and exits."""
    status: int = ExitStatus.FAILED
    try:
        open_standard_streams()
        signal.signal(signal.SIGTERM, _handle_termination)
        tune_process()
        if not sys.flags.dev_mode:  # An object whose constructor failed can fail again in its finalizer.
            sys.unraisablehook = lambda _: None
        status = run_command()
    except BaseException as error:  # Python would exit with status 1, which is reserved for a failed gate.
        if sys.flags.dev_mode:
            traceback.print_exc()
        print_error(f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
    finally:
        flush_standard_streams()
        os._exit(status)  # Neither wait for a parser thread nor free a million objects one by one.


def _handle_termination(signal_number: int, frame: FrameType | None) -> None:
    """Treat SIGTERM as Ctrl-C, so that the job is cancelled and its temporary files are removed."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal_number, frame)
