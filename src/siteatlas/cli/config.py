"""Settings files: `siteatlas.toml`, `[tool.siteatlas]` in `pyproject.toml`, or the file that `--config` names.

A file that is discovered in the working directory can come from another person's repository. It is untrusted, and may
set only the options that are listed here.
"""

from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib
lazy from difflib import get_close_matches

import click

from siteatlas.cli.console import print_note
from siteatlas.cli.parameters import SharedOption
from siteatlas.core.errors import Code, SitemapError
from siteatlas.core.files import record_input
from siteatlas.core.options import OPTION_FIELDS
lazy from siteatlas.core.decoding import decode_text

type TomlTable = dict[str, Any]

_UNRESTRICTED_OPTIONS = frozenset(
    """
    format base_url column date_order read_error_pages include exclude sitemaps since until limit unique columns strict
    user_agent select ignore fail_on accept baseline max_drop crawl pages sample rate crawler verified_host
    by depth max_removed allow redirects lexical no_moves exact_origin map preview domain_move keep_hash sort_query
    strip_trailing_slash lowercase_path remove_query_params include_review gzip split_by max_urls previous from_html
    skip_invalid drop_extensions dry_run property retry_failed port platform also follow_links max_link_depth
    trust_lastmod patterns
    """.split()
)
_OUTPUT_OPTIONS = ("output", "links_output", "store")
"""An untrusted file may name only a path inside its own directory."""
_MAX_VALUES: dict[str, Any] = {
    name: option.default
    for name, option in OPTION_FIELDS.items()
    if option.metadata["minimum"] is not None and option.default is not None
}
"""An untrusted file may lower these limits, but not raise them."""
_CREDENTIAL_OPTIONS = ("header", "auth")


class _ConfigFile(NamedTuple):
    name: str
    table: TomlTable
    is_trusted: bool


def add_config_options[C: click.Command](command: C) -> C:
    """Give a command and its subcommands `--config` and `--no-config`."""
    if all(parameter.name != "config" for parameter in command.params):
        eager: dict[str, Any] = {"is_eager": True, "expose_value": False, "callback": _select_config_file}
        help_text = "Read settings from this TOML file, not from siteatlas.toml or pyproject.toml."
        command.params += [
            click.Option(["--config"], metavar="FILE", help=help_text, **eager),
            click.Option(["--no-config"], is_flag=True, help="Read no settings file.", **eager),
            _ApplyConfigOption(["--apply-settings"], hidden=True, **eager),
        ]
    for subcommand in getattr(command, "commands", {}).values():
        add_config_options(subcommand)
    return command


def _select_config_file(context: click.Context, parameter: click.Parameter, value: str | bool | None) -> None:
    if value:
        context.meta["settings"] = _read_config_file(Path(value), is_trusted=True) if isinstance(value, str) else None


class _ApplyConfigOption(click.Option):
    """It is eager and last, so it runs after --help and --config, and before any option takes its default."""

    def handle_parse_result(self, ctx: click.Context, opts: Any, args: list[str]) -> tuple[Any, list[str]]:
        if ctx.parent and not ctx.resilient_parsing:
            if "settings" not in ctx.meta:
                ctx.meta["settings"] = _discover_config_file()
            if file := ctx.meta["settings"]:
                ctx.default_map = _build_defaults(ctx, file, any(name in opts for name in _CREDENTIAL_OPTIONS))
        return None, args


def _discover_config_file() -> _ConfigFile | None:
    if (path := Path("siteatlas.toml")).is_file():
        return _read_config_file(path, is_trusted=False)
    # An invalid pyproject.toml is an error only if it has a section for siteatlas.
    if (path := Path("pyproject.toml")).is_file() and b"tool.siteatlas" in path.read_bytes():
        return _read_config_file(path, is_trusted=False)
    return None


def _read_config_file(path: Path, *, is_trusted: bool) -> _ConfigFile:
    record_input(path)
    try:
        table = tomllib.loads(decode_text(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise SitemapError(Code.INVALID_INPUT, f"not valid TOML: {error}", str(path)) from None
    if path.name == "pyproject.toml" or "tool" in table:
        tools = table.get("tool", {})
        table = tools.get("siteatlas", {}) if isinstance(tools, dict) else tools
    if not isinstance(table, dict):
        raise SitemapError(Code.INVALID_INPUT, "settings belong in a [tool.siteatlas] table", str(path))
    return _ConfigFile(str(path), table, is_trusted)


def _build_defaults(context: click.Context, file: _ConfigFile, has_credentials: bool) -> TomlTable:
    """Top-level keys apply to every command that has the option. `[check]` or `[submit.google]` overrides them."""
    contexts = [context]
    while contexts[0].parent:
        contexts.insert(0, contexts[0].parent)
    options, table = _index_options(context.command), file.table
    defaults: TomlTable = {}
    for outer, inner in zip(contexts, [*contexts[1:], None], strict=True):
        subcommands = outer.command.list_commands(outer) if isinstance(outer.command, click.Group) else []
        for key, value in table.items():
            name = key.replace("_", "-")
            if key in subcommands and isinstance(value, dict):
                continue
            if name not in options:
                _require_known_option(name, outer, file)
            elif file.is_trusted or _is_safe_setting(name.replace("-", "_"), options[name], value, has_credentials):
                defaults[str(options[name].name)] = _convert_value(options[name], name, value, context, file)
            else:
                print_note(f"{file.name} is untrusted, so its {name} is ignored; --config {file.name} trusts it")
        table = table.get(inner.info_name or "", {}) if inner else {}
        table = table if isinstance(table, dict) else {}
    return defaults


def _index_options(command: click.Command) -> dict[str, click.Option]:
    """Map each long flag of `command`, without its dashes, to its option."""
    options = (option for option in command.params if isinstance(option, click.Option) and option.expose_value)
    return {flag[2:]: option for option in options for flag in option.opts if flag.startswith("--")}


def _require_known_option(name: str, context: click.Context, file: _ConfigFile) -> None:
    def collect_names(command: click.Command) -> set[str]:
        names = set(_index_options(command))
        if isinstance(command, click.Group):
            for subcommand in command.list_commands(context):
                names |= collect_names(command.get_command(context, subcommand) or click.Command(None))
        return names

    if name not in (known_names := collect_names(context.command)):
        hint = "".join(f"; did you mean {match}?" for match in get_close_matches(name, known_names, 1))
        raise SitemapError(Code.INVALID_INPUT, f"{context.command_path} has no setting {name!r}{hint}", file.name)


def _is_safe_setting(name: str, option: click.Option, value: Any, has_credentials: bool) -> bool:
    if name in _MAX_VALUES:
        # An option that a command declares for itself can have a lower default.
        return isinstance(option, SharedOption) and isinstance(value, int | float) and value <= _MAX_VALUES[name]
    if name in _OUTPUT_OPTIONS:
        path, root = Path(str(value).replace("\0", "")).resolve(), Path.cwd().resolve()
        return path.is_relative_to(root) and not any(part.startswith(".") for part in path.relative_to(root).parts)
    if name == "base_url" and has_credentials:  # It decides which origin receives them.
        return False
    return name in _UNRESTRICTED_OPTIONS or value is False


def _convert_value(option: click.Option, name: str, value: Any, context: click.Context, file: _ConfigFile) -> Any:
    """Return `value` as the command line would pass it. No message repeats it, because it can be a secret."""
    if isinstance(value, dict) and name == "header":
        value = [f"{key}: {text}" for key, text in value.items()]
    items = value if isinstance(value, list) else [value]
    expected = "true or false" if option.is_flag else "text or a number"
    if isinstance(option.type, click.Choice):
        expected = f"one of {', '.join(map(str, option.type.choices))}"
    elif option.type in (click.INT, click.FLOAT):
        expected = "a whole number" if option.type is click.INT else "a number"
    try:
        if any(isinstance(item, dict | list) or isinstance(item, bool) != option.is_flag for item in items):
            raise click.BadParameter(name)
        if len(items) != 1 and not option.multiple:
            raise click.BadParameter(name)
        values = [item if option.is_flag else str(item) for item in items]
        for item in values if option.type.name != "source" else ():  # Converting - would consume standard input.
            option.type.convert(item, option, context)
    except click.BadParameter:
        reason = f"{name} takes {expected}{', or a list of them' * option.multiple}"
        raise SitemapError(Code.INVALID_INPUT, reason, file.name) from None
    return values if option.multiple else values[0]
