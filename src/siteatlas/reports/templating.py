"""Render the HTML templates of this package."""

from typing import Any

from jinja2 import Environment, PackageLoader

from siteatlas.core.text import escape_unprintable, format_count

_environment = Environment(loader=PackageLoader("siteatlas.reports"), autoescape=True, trim_blocks=True)
_environment.filters |= {"printable": escape_unprintable, "thousands": "{:,}".format, "count_of": format_count}


def render_template(name: str, **variables: Any) -> str:
    return _environment.get_template(name).render(variables)
