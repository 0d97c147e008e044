"""Evaluate Apache's mod_alias and mod_rewrite directives, from a `.htaccess` or a server configuration."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import RedirectRule, RequestUrl, RuleResponse, expand_groups
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.servers.mod_rewrite import InvalidDirectiveError, RewriteEngine
from siteatlas.redirects.text_patterns import (
    Captures,
    LiteralIndex,
    RegexPattern,
    TextPattern,
    UnsupportedPattern,
    UnsupportedRuleError,
)

_ARGUMENT = re.compile(r""""((?:\\.|[^\\"])*+)"?|'([^']*)'?|((?:\\[ \t]|[^ \t\r])++)""")
_ALIAS_STATUSES = {"permanent": 301, "temp": 302, "seeother": 303, "gone": 410}
_ALIAS_DIRECTIVES = {"redirect": 302, "redirectmatch": 302, "redirectpermanent": 301, "redirecttemp": 302}
_ALIAS_TARGET = re.compile(r"/|[A-Za-z][\w+.-]*:")
_MAX_INTERNAL_REDIRECTS, _MAX_DEPTH = 10, 32


@dataclass
class ApacheContext:
    """The directives of one virtual host, or those outside any."""

    is_htaccess: bool = False
    ports: set[str] = field(default_factory=set)
    hostnames: list[str] = field(default_factory=list)
    document_root: str = ""
    server_engine: RewriteEngine = field(default_factory=lambda: RewriteEngine(is_per_directory=False))
    directory_engine: RewriteEngine = field(default_factory=lambda: RewriteEngine(is_per_directory=True))
    aliases: list[RedirectRule] = field(default_factory=list)
    _alias_index: LiteralIndex | None = None

    def route_request(self, client_url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        if re.search("%2[Ff]", client_url.path):
            return RuleResponse(404, 0, detail="Apache answers 404 to a path with %2F")
        url, rewrite = client_url, None
        for round_index in range(_MAX_INTERNAL_REDIRECTS):
            response = self.server_engine.apply_rules(client_url, url, site, is_internal_redirect=round_index > 0)[0]
            if response := response or (None if self.is_htaccess else self.apply_aliases(url)):
                return response
            response, next_url = self.directory_engine.apply_rules(
                client_url, url, site, is_internal_redirect=round_index > 0
            )
            if response and response.status != 200:
                return response
            if self.is_htaccess and (alias_response := self.apply_aliases(url._replace(query=(next_url or url).query))):
                return alias_response
            rewrite = response or rewrite
            if next_url is None or next_url.path == url.path:
                return rewrite
            url = next_url
        return RuleResponse(500, rewrite.line if rewrite else 0, detail="the internal rewrites loop")

    def apply_aliases(self, url: RequestUrl) -> RuleResponse | None:
        self._alias_index = self._alias_index or LiteralIndex([rule.list_required_literals() for rule in self.aliases])
        path = pcre.decode_request_path(url.path)
        for rule in map(self.aliases.__getitem__, self._alias_index.find_candidates(path)):
            try:
                captures = rule.source.match_text(path)
            except UnsupportedRuleError as error:
                raise UnsupportedRuleError(f"line {rule.line}: {error}") from None
            if captures is not None:
                location = pcre.encode_bytes(_expand_alias_target(rule.target, captures))
                if rule.status // 100 == 3 and not _ALIAS_TARGET.match(location):
                    return RuleResponse(500, rule.line, detail=f"the target of line {rule.line} is no URL or path")
                location += f"?{url.query}" if url.query and "?" not in location else ""  # Even after a fragment.
                return RuleResponse(rule.status, rule.line, location, f"line {rule.line} answers {rule.status}")
        return None


def parse_rules(source: RuleSource) -> RuleSet:
    log, main_context = ProblemLog(), ApacheContext(_is_htaccess(source))
    virtual_hosts: list[ApacheContext] = []
    sections: list[tuple[str, list[str]]] = []
    syntax_errors: list[str] = []
    for line, name, arguments in _iter_directives(source):
        try:
            if name.startswith("</"):
                if not sections:
                    raise InvalidDirectiveError("it closes no section")
                sections.pop()
            elif name.startswith("<"):
                if len(sections) >= _MAX_DEPTH:
                    raise SitemapError(Code.LIMIT_EXCEEDED, f"line {line}: sections are nested over {_MAX_DEPTH} deep")
                sections.append((name[1:], arguments))
                if name == "<virtualhost":
                    virtual_hosts.append(ApacheContext(ports={address.rpartition(":")[2] for address in arguments}))
            elif not any(map(_is_inactive, sections)):
                context = virtual_hosts[-1] if "virtualhost" in dict(sections) else main_context
                _add_directive(context, sections, line, name, arguments)
        except InvalidDirectiveError as error:
            reason = f"Apache refuses the whole file, since {error}"
            syntax_errors.append(f"line {line}: {reason}")
            log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.INVALID, reason, line)
        except UnsupportedRuleError as error:
            log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.UNREAD, f"cannot be evaluated: {error}", line)

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        if syntax_errors:
            raise UnsupportedRuleError(syntax_errors[0])
        # If no virtual host has the port of `url`, a proxy terminates TLS in front of Apache.
        listening = [host for host in virtual_hosts if host.ports & {url.port, "*"}] or virtual_hosts
        if not listening:
            return main_context.route_request(url, site)
        named = (host for host in listening if any(fnmatchcase(url.hostname, name) for name in host.hostnames))
        # A virtual host inherits mod_alias directives, but no rewrite rules.
        return next(named, listening[0]).route_request(url, site) or main_context.apply_aliases(url)

    def list_sources() -> Iterator[str]:
        for context in (main_context, *virtual_hosts):
            for rule in context.aliases:
                yield from pcre.to_source_path(rule.source.find_exact_text())
            yield from (*context.server_engine.list_sources(), *context.directory_engine.list_sources())

    return RuleSet(
        route_request, log.list_problems(), list_sources, len(virtual_hosts) > 1 or "%{HTTP_HOST}" in source.text
    )


def _is_htaccess(source: RuleSource) -> bool:
    """A file with neither name is a server configuration if it has a section or a pattern that only those can have."""
    if "htaccess" in source.name or source.name.endswith(".conf"):
        return not source.name.endswith(".conf")
    return not re.search(r'(?im)^[ \t]*(?:<VirtualHost|<Directory|RewriteRule[ \t]+"?\^/[^?])', source.text)


def _expand_alias_target(target: str, captures: Captures) -> str:
    if "suffix" in captures:
        return target + pcre.encode_path(captures["suffix"])
    target = expand_groups(target, captures)
    return re.sub("^[^?#]*", lambda path: pcre.encode_path(path[0]), target)  # `RedirectMatch` encodes a % again.


def _iter_directives(source: RuleSource, include_line: int = 0) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line, the lower-case name and the arguments of each directive. A section's name keeps its `<`.

    The directives of an included file take `include_line`. Its own includes are not read.
    """
    logical_line = ""
    for line_number, line in enumerate(pcre.to_byte_string(source.text).split("\n"), 1):
        logical_line += line.removesuffix("\r")
        if logical_line.endswith("\\"):
            logical_line = logical_line[:-1]
            continue
        directive, logical_line = logical_line.strip(" \t"), ""
        if directive and not directive.startswith("#"):
            directive = directive.removesuffix(">") if directive.startswith("<") else directive
            name, *arguments = ["".join(groups) for groups in _ARGUMENT.findall(directive)] or [""]
            texts = source.read_includes("".join(arguments)) if name.lower().startswith("include") else ()
            for text in texts:
                yield from _iter_directives(RuleSource(text), line_number)
            if not texts:
                yield include_line or line_number, name.lower(), arguments


def _is_inactive(section: tuple[str, list[str]]) -> bool:
    """Every module that an `<IfModule>` names is taken to be loaded."""
    name, arguments = section
    return name == "ifmodule" and "".join(arguments).startswith("!")


def _add_directive(
    context: ApacheContext, sections: list[tuple[str, list[str]]], line: int, name: str, arguments: list[str]
) -> None:
    """Raise `UnsupportedRuleError` for a directive that cannot be evaluated, after adding a rule that reports it."""
    cause, is_per_directory = None, context.is_htaccess
    for section, section_arguments in sections:
        if section == "directory" and "".join(section_arguments).rstrip("/") == context.document_root:
            is_per_directory = True
        elif section not in ("virtualhost", "ifmodule"):
            cause = f"it is inside <{section}>"
    if name in ("servername", "serveralias"):
        context.hostnames += (re.sub(r"^\w+://|:\d+$", "", hostname.lower()) for hostname in arguments)
    elif name == "documentroot":
        context.document_root = "".join(arguments).rstrip("/")
    elif name.startswith("include"):
        raise UnsupportedRuleError(f"the included file {' '.join(arguments)} is not read")
    elif name.startswith("rewrite"):
        engine = context.directory_engine if is_per_directory else context.server_engine
        engine.add_directive(line, name, arguments, cause)
    elif name in _ALIAS_DIRECTIVES:
        status = _ALIAS_DIRECTIVES[name]
        if arguments and (re.fullmatch(r"[0-9]{3}", arguments[0]) or arguments[0].lower() in _ALIAS_STATUSES):
            status = _ALIAS_STATUSES.get(arguments[0].lower()) or int(arguments[0])
            arguments = arguments[1:]
        expected_count = 2 if status // 100 == 3 else 1
        if name == "redirect" and len(arguments) == expected_count - 1:
            # With no path, it applies to its whole section, before any other `Redirect`.
            location = dict(sections).get("location")
            scope = _compile_prefix("".join(location)) if location else None
            cause = "it has no source path, so it applies to every URL of its section"
            context.aliases.insert(0, RedirectRule(line, UnsupportedPattern(cause, scope), ""))
            raise UnsupportedRuleError(cause)
        if len(arguments) != expected_count:
            raise InvalidDirectiveError("it is not Redirect [STATUS] PATH [URL]; a comment needs a line of its own")
        source, target = [*arguments, ""][:2]
        if target and name != "redirectmatch" and not _ALIAS_TARGET.match(target):
            raise InvalidDirectiveError(f"its target {target!r} is no URL or path")
        pattern: TextPattern = _compile_prefix(source) if name != "redirectmatch" else pcre.compile_pattern(source)
        pattern = UnsupportedPattern(cause, pattern) if cause else pattern
        context.aliases.append(RedirectRule(line, pattern, target, status))
        if isinstance(pattern, UnsupportedPattern):
            raise UnsupportedRuleError(pattern.text)


def _compile_prefix(path: str) -> RegexPattern:
    """`Redirect` matches whole leading segments, and appends the rest of the path to its target."""
    suffix = ".*" if path.endswith("/") else "(?:/.*)?"
    return RegexPattern(f"^{pcre.escape_text(re.sub('//+', '/', path))}(?<suffix>{suffix})$")
