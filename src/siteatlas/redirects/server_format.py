"""The interface of a server's configuration format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from siteatlas.redirects.rule_set import RuleSet


@dataclass(frozen=True)
class RuleSource:
    """The content of a file of rules."""

    text: str
    name: str = ""
    read_includes: Callable[[str], Sequence[str]] = lambda pattern: ()
    """Returns the text of each file that an `include` names, or nothing if they cannot be read."""
    netlify_toml: RuleSource | None = None
    """For a `_redirects` file, the project's `netlify.toml`, whose rules Netlify tries next."""

    def convert_newlines(self, text: str) -> str:
        """Return `text`, which has LF line endings, with the line endings of this file."""
        return text.replace("\n", "\r\n") if "\r\n" in self.text else text


@dataclass(frozen=True, kw_only=True)
class ServerFormat:
    """The tables that it takes have the columns of `add_match_conditions`."""

    format_rules: Callable[[pl.DataFrame], str]
    find_unsupported_rules: Callable[[], dict[str, pl.Expr]]
    """Returns, for each reason, the test for the rows that the format cannot express."""
    parse_rules: Callable[[RuleSource], RuleSet]
    insert_rules: Callable[[RuleSource, pl.DataFrame], str]
    """Adds rules to a file. Its table also has the columns of `find_current_routes`."""
    inserts_first: bool = False
    """Whether new rules take precedence over all the rules of the file, even the more specific ones."""
    normalize_pairs: Callable[[RuleSource, pl.DataFrame], pl.DataFrame] = lambda existing, pairs: pairs
    """Adapts `from` and `to` to the settings in a file."""
    supports_wildcards: bool = True
    max_rule_count: int | None = None
