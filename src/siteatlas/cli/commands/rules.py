import click

from siteatlas.cli.console import ExitStatus
from siteatlas.cli.parameters import Command, add_output_options, choose_format, write_text
lazy from siteatlas.audit.rendering import rule_reference
lazy from siteatlas.audit.rules import select_rules

FORMATS = ("text", "json", "markdown")


@click.command("rules", cls=Command)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@add_output_options(*FORMATS)
def command(names: tuple[str, ...], format: str | None, output: str | None) -> ExitStatus:
    """List the audit rules, or explain those named.

    \b
      siteatlas rules
      siteatlas rules lastmod-uniform
      siteatlas rules hreflang 'page-*'
    """
    format, rules = choose_format(format, output, FORMATS), select_rules(names, ())
    if format == "json":
        text = rule_reference.render_rules_json(rules)
    elif format == "markdown":
        text = rule_reference.render_rules_markdown(rules)
    elif names:
        text = "\n\n".join(map(rule_reference.render_rule_explanation, rules))
    else:
        text = rule_reference.render_rule_list(rules)
    write_text(text, output)
    return ExitStatus.DONE
