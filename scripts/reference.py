"""Write docs/commands.md from the commands' own help: `python scripts/reference.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from siteatlas.cli.main import cli

REFERENCE_PATH = Path(__file__).resolve().parents[1] / "docs" / "commands.md"


def iter_commands(group: click.Group, parent: click.Context) -> Iterator[click.Context]:
    for name in group.list_commands(parent):
        context = click.Context(group.get_command(parent, name), parent, name)
        yield from iter_commands(context.command, context) if isinstance(context.command, click.Group) else [context]


def format_table(records: list[tuple[str, str]]) -> str:
    cells = ((f"`{name}`", " ".join(description.split())) for name, description in records)
    rows = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in cells)
    return "\n".join(("| Option | Meaning |", "|---|---|", *rows))


def render_reference() -> str:
    sections = ["# Commands", "Generated from `--help` by `python scripts/reference.py`."]
    shared_records: dict[str, dict[str, str]] = {}
    for context in iter_commands(cli, click.Context(cli, info_name="siteatlas")):
        command, own_records, shared_flags = context.command, [], {}
        for parameter in command.params:
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
                if (heading := getattr(parameter, "heading", "Options")) != "Options":
                    shared_records.setdefault(heading, {})[record[0]] = record[1]
                    shared_flags.setdefault(heading, []).append(f"`{parameter.opts[0]}`")
                else:
                    own_records.append(record)
        usage = " ".join((context.command_path, *command.collect_usage_pieces(context)))
        sections += [f"## {context.command_path.removeprefix('siteatlas ')}", f"    {usage}"]
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            verbatim = paragraph.startswith("\b")
            sections.append(f"```text\n{inspect.cleandoc(paragraph[1:])}\n```" if verbatim else paragraph)
        sections += [format_table(own_records)] if own_records else []
        links = [
            f"[{heading}](#{heading.lower()}-options)"
            + (f" ({', '.join(names)})" if heading in ("Source", "Selection") else "")
            for heading, names in shared_flags.items()
        ]
        sections += [f"Shared options: {'; '.join(links)}."] if links else []
    for heading, records in shared_records.items():
        sections += [f"## {heading} options", format_table(list(records.items()))]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
