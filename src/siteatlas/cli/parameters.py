"""What commands share: sources, the options of a scan, and the destination of the result."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import click
lazy from click.shell_completion import CompletionItem

from siteatlas.cli.console import is_terminal_output
from siteatlas.core.errors import Code, Option, SitemapError, format_flag
from siteatlas.core.files import open_atomic, record_input, reject_input_overwrite
from siteatlas.core.options import OPTION_FIELDS
lazy from siteatlas.model.sources import Source, Upload, is_history_reference, is_url_or_domain

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_HEADING_BY_GROUP = {
    "source": "Source",
    **dict.fromkeys(("filter", "select", "columns"), "Selection"),
    "network": "Network",
    "limit": "Limits",
    **dict.fromkeys(("crawl", "external"), "Crawl"),
}
_TYPE_BY_METAVAR = {"N": int, "BYTES": int, "SECONDS": float}
_FORMAT_BY_EXTENSION = {
    "txt": "text",
    "md": "markdown",
    "htm": "html",
    "ndjson": "jsonl",
    "pq": "parquet",
    "xml": "junit",
}
_BINARY_FORMATS = ("xlsx", "parquet")
# An output file with one of these extensions never receives the command's default format.
_RESERVED_FORMATS = (*_BINARY_FORMATS, *"csv tsv json jsonl html junit xls ods pdf docx gz zip".split())


class SharedOption(click.Option):
    """An option that is generated from `OPTION_FIELDS`, and listed under `heading` in the help."""

    def __init__(self, *arguments: Any, heading: str = "Options", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


class _UncheckedPath(click.types.StringParamType):
    """A path with shell completion. Unlike `click.Path`, it leaves validation to the library."""

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="dir" if param.metavar == "DIR" else "file")]


class SourceType(click.ParamType[Any]):
    name = "source"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Source:
        if not isinstance(value, str):
            return value  # type: ignore[no-any-return]
        if value == "-":
            return Upload(read_standard_input(), "<stdin>", is_user_file=True)
        if os.path.exists(value):  # noqa: PTH110 - Path("") is the working directory.
            return Path(value)
        if is_url_or_domain(value) or is_history_reference(value):
            return value
        raise SitemapError(Code.NOT_FOUND, "no such file or directory", value or '""')

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


SOURCE = SourceType()


class Command(click.Command):
    """Groups the shared options in the help, completes each FILE and DIR, and refuses to overwrite an input.

    A parameter whose name ends in `output` is an output. Every other path is an input, unless `merged_inputs` names
    it: the command merges into that file, and loses none of its content.
    """

    def __init__(self, *arguments: Any, merged_inputs: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._merged_inputs = merged_inputs
        for parameter in self.params:
            if parameter.metavar in ("FILE", "DIR") and parameter.type is click.STRING:
                parameter.type = _UncheckedPath()

    def invoke(self, ctx: click.Context) -> Any:
        outputs: list[str | Path] = []
        for parameter in self.params:
            name, value = parameter.name or "", ctx.params.get(parameter.name or "")
            if name in self._merged_inputs or not isinstance(parameter.type, SourceType | _UncheckedPath | click.Path):
                continue
            for path in value if isinstance(value, tuple) else [value]:
                if isinstance(path, str | Path) and path != "-":
                    (outputs.append if name.endswith("output") else record_input)(path)
        for output in outputs:
            reject_input_overwrite(output)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def read_standard_input() -> bytes:
    with suppress(io.UnsupportedOperation):  # A stream in memory has no descriptor.
        record_input(sys.stdin.fileno())
    try:
        return sys.stdin.buffer.read()
    except OSError as error:
        raise OSError(error.errno, f"cannot be read: {error.strerror}", "<stdin>") from None


def add_read_options(*groups: str, without: Sequence[str] = ()) -> Decorator:
    """Add the options of these groups of `OPTION_FIELDS`. Pass their values through `drop_unset_options`."""

    def decorate_command(command: Callable[..., Any]) -> Callable[..., Any]:
        for name, option in reversed(dict(OPTION_FIELDS).items()):
            group, metavar, help_text = (option.metadata[key] for key in ("group", "metavar", "help"))
            if group not in groups or name in without:
                continue
            value_type = _TYPE_BY_METAVAR.get(metavar)
            if value_type and option.default is not None:
                help_text += f"  [default: {option.default:,.0f}]"
            settings: dict[str, Any] = {"type": value_type, "metavar": metavar, "multiple": option.default == ()}
            settings = settings if metavar else {"is_flag": True}
            heading = _HEADING_BY_GROUP[group]
            click.option(format_flag(Option(name)), cls=SharedOption, heading=heading, help=help_text, **settings)(
                command
            )
        return command

    return decorate_command


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the library keywords for the options that were set, so that the library's defaults apply to the rest."""
    keywords = {name: value for name, value in options.items() if value is not False and value not in (None, ())}
    return keywords | {"proxy_from_environment": True}


def add_output_options(*formats: str) -> Decorator:
    """Add -f and -o. The first of `formats` is the default."""
    add_output = click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, allow_dash=True),
        help="Write to this file. Without -f, its extension decides the format.",
    )
    add_format = click.option(
        "-f",
        "--format",
        type=click.Choice(formats, case_sensitive=False),
        help=f"The result's format.  [default: {formats[0]}]",
    )
    return lambda command: add_format(add_output(command))


def choose_format(format: str | None, output: str | None, formats: Sequence[str]) -> str:
    """Return `format` or, without one, the format that the extension of `output` implies."""
    if not format:
        extension = Path(output or "").suffix[1:].lower()
        implied_format = _FORMAT_BY_EXTENSION.get(extension, extension)
        if implied_format not in formats and implied_format in _RESERVED_FORMATS:
            raise click.UsageError(f"this command cannot write .{extension}; choose with -f from {', '.join(formats)}")
        format = implied_format if implied_format in formats else formats[0]
    if format in _BINARY_FORMATS and is_terminal_output(output):
        raise click.UsageError(f"{format} is not text: give a file with -o")
    return format


@contextmanager
def open_output(output: str | None) -> Iterator[IO[bytes]]:
    """Open standard output, or a file that replaces `output` once the block has succeeded."""
    try:
        if output is None or output == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open_atomic(Path(output)) as file:
                yield file
                reject_input_overwrite(output)  # The block can have read further files, such as an index's children.
    except OSError as error:
        raise OSError(error.errno, f"cannot be written: {error.strerror or error}", output or "<stdout>") from None


def write_text(text: str, output: str | None) -> None:
    with open_output(output) as file:
        file.write(text.encode(errors="backslashreplace") + (b"" if not text or text.endswith("\n") else b"\n"))
