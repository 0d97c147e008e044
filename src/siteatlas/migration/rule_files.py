"""Read the redirects that a site already has, in whichever format."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from siteatlas.core.errors import Code, Option, Problem, SitemapError
from siteatlas.core.options import Options
from siteatlas.migration.review import RedirectStatus
from siteatlas.migration.rule_syntax import RuleSyntax, detect_syntax
from siteatlas.migration.sheet import SheetFile, load_file, parse_sheet
from siteatlas.parsing.compression import DecompressedData
from siteatlas.parsing.tables.binary import is_binary_table
from siteatlas.redirects import PLATFORMS
from siteatlas.redirects.chains import collapse_chains
from siteatlas.redirects.project_files import infer_platform, read_included_files, read_netlify_toml, read_rule_source
from siteatlas.redirects.rule_set import Resolution, RuleSet, SiteContent
from siteatlas.redirects.rules import RedirectRule, RequestUrl, RuleResponse, RuleTable, expand_groups
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import get_server_format
from siteatlas.redirects.text_patterns import RegexPattern
from siteatlas.urls.normalization import uppercase_escapes
lazy from siteatlas.redirects.servers import netlify, netlify_toml


@dataclass(frozen=True)
class RuleFile:
    syntax: RuleSyntax
    rule_sets: dict[str, RuleSet]
    """By server. A `_redirects` file of an unknown platform has one for each of `PLATFORMS`."""
    problems: tuple[Problem, ...] = ()

    def list_sources(self) -> list[str]:
        return [source for rule_set in self.rule_sets.values() for source in rule_set.list_sources()]

    def resolve_url(self, url: RequestUrl, site: SiteContent) -> Resolution:
        """A URL is covered only if every rule set covers it."""
        resolutions = {server: rule_set.resolve(url, site) for server, rule_set in self.rule_sets.items()}
        failed = [server for server, resolution in resolutions.items() if not resolution.is_covered]
        if not failed or len(failed) == len(resolutions):
            return next(iter(resolutions.values()))
        resolution, other = resolutions[failed[0]], next(server for server in resolutions if server not in failed)
        reason = f"on {failed[0]}, {resolution.reason}; it is redirected with {Option('platform', other)}"
        return resolution._replace(reason=reason)


def read_rule_file(
    file: SheetFile, options: Options, platform: str | None = None, build_directory: Path | None = None
) -> RuleFile:
    """The format is detected from the name and the content of `file`."""
    if platform not in (None, *PLATFORMS):
        raise SitemapError(
            Code.INVALID_INPUT, t"{Option('platform')} must be {' or '.join(PLATFORMS)}, got {platform!r}"
        )
    # The file is read whole: the options that select pages or name a base belong to the sources.
    options = options.replace_keywords(include=(), exclude=(), base_url=None, column=None, strict=False)
    name, content = load_file(file, options)
    path = Path(file) if isinstance(file, str | os.PathLike) else None
    text = content.data.decode("utf-8-sig", "replace")  # Every server reads its configuration as UTF-8.
    syntax = RuleSyntax.SHEET if is_binary_table(content.data) else detect_syntax(name, text)
    if syntax is RuleSyntax.SHEET:
        return _read_sheet_rules(name, content, options)
    source = RuleSource(text, name, partial(read_included_files, path)) if path else RuleSource(text, name)
    try:
        if "\0" in text:
            raise SitemapError(Code.INVALID_INPUT, "it is not UTF-8 text, which the server requires")
        servers: Sequence[str] = [syntax.value]
        if syntax is RuleSyntax.NETLIFY_TOML:
            servers, source = ["netlify"], _add_redirects_file(source, path, build_directory)
        elif syntax is RuleSyntax.REDIRECTS_FILE:
            platform = platform or (infer_platform(path) if path else None)
            servers = [platform] if platform else PLATFORMS
            if platform == "netlify" and path:
                source = replace(source, netlify_toml=read_netlify_toml(path))
        rule_sets = {server: get_server_format(server).parse_rules(source) for server in servers}
    except SitemapError as error:
        raise error.with_document(error.document or name) from None
    problems = (problem for rule_set in rule_sets.values() for problem in rule_set.problems)
    return RuleFile(syntax, rule_sets, tuple(item.with_document(item.document or source.name) for item in problems))


def _add_redirects_file(toml: RuleSource, path: Path | None, build_directory: Path | None) -> RuleSource:
    """Return the `_redirects` file that Netlify reads before `toml`. It is empty if the build has none."""
    build = netlify_toml.load_config(toml).get("build")
    publish = build.get("publish", ".") if isinstance(build, dict) else "."
    directory = build_directory or (path.parent / str(publish) if path else None)
    source = read_rule_source(directory / "_redirects") if directory else None
    return replace(source or RuleSource(""), netlify_toml=toml)


def _read_sheet_rules(name: str, content: DecompressedData, options: Options) -> RuleFile:
    plan, regex_rows = parse_sheet(name, content, options, for_export=False)
    # A guess that no export would write does not count.
    pairs, problems = collapse_chains(
        plan.table.filter(pl.col("status").is_in([RedirectStatus.SURE, RedirectStatus.EXISTING]))
    )
    is_wildcard = pl.col("path").str.contains(r"\*|/:[A-Za-z]") & pl.col("query").is_null()
    targets = dict(pairs.select("key", "target").iter_rows())
    wildcard_rules = [
        netlify.build_rule(0, key, {}, unquote(target).replace("*", ":splat"), 301, forced=True, is_conditional=False)
        for key, target in pairs.filter(is_wildcard).select("key", "target").iter_rows()
    ]
    wildcard_set = netlify.build_rule_set(wildcard_rules, ()) if wildcard_rules else None
    regex_table = RuleTable(
        [RedirectRule(line, RegexPattern(text), target) for line, text, target in regex_rows.iter_rows()]
    )

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        if target := targets.get(uppercase_escapes(str(url))) or targets.get(uppercase_escapes(url.target)):
            return RuleResponse(301, 0, target)
        for subject in (url.target, url.target[1:]):  # Some plugins match a path without its leading slash.
            for rule, captures in regex_table.iter_matches(url._replace(path=subject)):
                prefix, _, suffix = subject.partition(captures["0"]) if captures["0"] else ("", "", subject)
                captures |= {"prefix": prefix.removesuffix("/"), "suffix": suffix}
                return RuleResponse(301, rule.line, expand_groups(rule.target, captures))
        return wildcard_set.route_request(url, site) if wildcard_set else None

    sources = pairs.filter(~is_wildcard)["key"]
    rule_set = RuleSet(route_request, (), sources.to_list, omits_html_extension=True)
    return RuleFile(RuleSyntax.SHEET, {RuleSyntax.SHEET: rule_set}, (*plan.problems, *problems))
