"""Detect the syntax of a file of rules."""

import re
from enum import StrEnum
from pathlib import Path

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects import FILE_NAMES, PLATFORMS
from siteatlas.redirects.project_files import read_netlify_toml
from siteatlas.redirects.server_format import RuleSource


class RuleSyntax(StrEnum):
    """Where one server has the syntax to itself, the value is the name of its export format."""

    SHEET = "sheet"
    REDIRECTS_FILE = "_redirects"
    NETLIFY_TOML = "netlify.toml"
    VERCEL = "vercel"
    APACHE = "apache"
    NGINX = "nginx"


_SYNTAX_BY_NAME = {
    r"\.json$": RuleSyntax.VERCEL,
    r"_redirects$": RuleSyntax.REDIRECTS_FILE,
    r"\.toml$": RuleSyntax.NETLIFY_TOML,
    r"htaccess$": RuleSyntax.APACHE,
    r"\.(?:csv|tsv|xlsx?)(?:\.gz)?$": RuleSyntax.SHEET,
}
# These are matched against the text without its comments, blank lines and indentation.
_SYNTAX_BY_CONTENT = {
    r"\A\{": RuleSyntax.VERCEL,
    r"(?m)^\[\[redirects\]\]": RuleSyntax.NETLIFY_TOML,
    r'(?im)^(?:Rewrite(?:Rule|Engine)\s|Redirect(?:Match|Permanent|Temp)?[ \t]+(?:\w+[ \t]+)?"?[/^(]|<VirtualHost)': (
        RuleSyntax.APACHE
    ),
    r"(?m)^(?:(?:server|http|location|map|if)\b[^\n{;,]*+\s?\{|(?:rewrite|return)\s[^\n]*;)|\A\S++[ \t]++\S+;$": (
        RuleSyntax.NGINX
    ),
    r"\A(?:(?:https?://|/)\S*[^\s,;|](?:\s+[^\s/=]+=\S*)*+\s+(?:https?://|/)|/\s|\Z)": RuleSyntax.REDIRECTS_FILE,
}


def detect_syntax(name: str, text: str) -> RuleSyntax:
    by_name = (syntax for pattern, syntax in _SYNTAX_BY_NAME.items() if re.search(pattern, name))
    syntax = next(by_name, None) or _detect_content_syntax(text)
    if syntax is RuleSyntax.SHEET and name.endswith(".conf"):
        raise SitemapError(Code.INVALID_INPUT, "it has no Apache or nginx directive that redirects", name)
    return syntax


def _detect_content_syntax(text: str) -> RuleSyntax:
    statements = "\n".join(line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#"))
    matches = (syntax for pattern, syntax in _SYNTAX_BY_CONTENT.items() if re.search(pattern, statements))
    return next(matches, RuleSyntax.SHEET)


def read_merge_target(path: Path, server: str) -> RuleSource | None:
    """Return the file that an export for `server` is merged into, or None if it has no rules to consider."""
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.is_file() else ""
    if path.suffix == ".toml":
        reason = "not changed: export to a _redirects file, which Netlify reads before netlify.toml"
        raise SitemapError(Code.INVALID_INPUT, reason, str(path))
    syntax = _detect_content_syntax(text)
    own_syntax = RuleSyntax.REDIRECTS_FILE if server in PLATFORMS else server
    # Content of no known syntax, such as a `.htaccess` with no redirect, is trusted only under the format's own name.
    is_own_name = path.name.endswith((FILE_NAMES[server], ".conf")) or server == "cloudflare-bulk"
    has_statements = bool(re.search(r"(?m)^[ \t]*[^#\s]", text))
    if "\0" in text or (has_statements and syntax != own_syntax and not (syntax is RuleSyntax.SHEET and is_own_name)):
        raise SitemapError(Code.INVALID_INPUT, f"not changed: it is not a UTF-8 file of {server} rules", str(path))
    toml = read_netlify_toml(path) if server == "netlify" else None
    return RuleSource(text, str(path), netlify_toml=toml) if text.strip() or toml else None
