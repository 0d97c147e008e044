"""Evaluate nginx's `server`, `location`, `return`, `rewrite`, `if`, `set` and `try_files`."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.redirects.problem_kinds import RedirectProblemKind
from siteatlas.redirects.rule_set import RuleSet, SiteContent
from siteatlas.redirects.rules import RequestUrl, RuleResponse
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.servers.nginx_config import NginxDirective, parse_directives, walk_directives
from siteatlas.redirects.servers.nginx_variables import VARIABLE, ClientVariableError, NginxMap, NginxVariables
from siteatlas.redirects.text_patterns import (
    LiteralIndex,
    LiteralPattern,
    RegexPattern,
    TextPattern,
    UnsupportedPattern,
    UnsupportedRuleError,
)

_ARGUMENT_COUNTS = {"rewrite": (2, 3), "return": (1, 2), "set": (2,), "if": (1, 2, 3), "break": (0,)}
_REWRITE_FLAGS = ("last", "break", "redirect", "permanent")
_INDEXED_SUBJECT = re.compile(r"\$(?:uri|request_uri|args|query_string|host|http_host|arg_\w+)")
_OPTIONAL_HEADER = re.compile(r"\$(?:cookie_|http_(?!user_agent|accept))")
_EMBEDDED_CODE = re.compile(r"(?:rewrite|access|content)_by_lua|js_content|perl$")
_MAX_INTERNAL_REDIRECTS = 10


class ScriptEnd(Enum):
    LAST = auto()
    BREAK = auto()


class NginxStep(NamedTuple):
    """A directive of the rewrite module. For `if`, `arguments` is the subject and the operator."""

    line: int
    name: str
    arguments: list[str]
    pattern: TextPattern | None = None
    block: NginxBlock | None = None

    def list_assigned_names(self) -> list[str] | None:
        """Return the variables that this step may set, or None if it can also change the routing."""
        steps = self.block.steps if self.block else [self]
        names = [step.arguments[0].removeprefix("$") for step in steps if step.name == "set"]
        return names if len(names) == len(steps) and "args" not in names else None

    def list_required_literals(self) -> list[str]:
        is_indexed = self.name == "rewrite" or (
            self.name == "if" and _INDEXED_SUBJECT.fullmatch(self.arguments[0]) and "!" not in self.arguments[1]
        )
        return self.pattern.list_required_literals() if self.pattern and is_indexed else []


class NginxBlock:
    """The body of a `server`, a `location` or an `if`."""

    def __init__(self, directives: Sequence[NginxDirective]) -> None:
        self.steps = [_parse_step(directive) for directive in directives if directive.name in _ARGUMENT_COUNTS]
        self.try_files = next((item.arguments for item in directives if item.name == "try_files"), [])
        self.is_internal = any(directive.name == "internal" for directive in directives)
        self.exact_locations: dict[str, NginxBlock] = {}
        self.prefix_locations: list[tuple[str, bool, NginxBlock]] = []
        self.regex_locations: list[tuple[TextPattern, NginxBlock]] = []
        location_keys = set()
        for directive in directives:
            if directive.name == "location" and directive.arguments:
                _, modifier, path = re.split(r"^(=|~\*?|\^~|)", "".join(directive.arguments), maxsplit=1)
                block = NginxBlock(directive.block)
                if not (modifier.startswith("~") or path.startswith("@")):
                    if (modifier == "=", path) in location_keys:
                        reason = f"line {directive.line}: nginx refuses a second location {path!r}"
                        raise SitemapError(Code.INVALID_INPUT, reason)
                    location_keys.add((modifier == "=", path))
                if modifier == "=" or path.startswith("@"):
                    self.exact_locations[path] = block
                elif modifier.startswith("~"):
                    self.regex_locations.append((pcre.compile_pattern(path, ignore_case=modifier == "~*"), block))
                else:
                    self.prefix_locations.append((path, modifier == "^~", block))
        self.step_index = LiteralIndex([step.list_required_literals() for step in self.steps])
        self._prefix_index = LiteralIndex([[f"\n{path}"] for path, _, _ in self.prefix_locations])
        self._regex_index = LiteralIndex([pattern.list_required_literals() for pattern, _ in self.regex_locations])

    def find_location(self, variables: NginxVariables) -> tuple[NginxBlock | None, bool]:
        """Return the location for `$uri`, and whether it is an exact or a regex match, which ends the search."""
        uri = variables.values["uri"]
        if uri in self.exact_locations:
            return self.exact_locations[uri], True
        candidates = map(self.prefix_locations.__getitem__, self._prefix_index.find_candidates(uri))
        matches = (location for location in candidates if uri.startswith(location[0]))
        _, skips_regexes, location = max(matches, key=lambda location: len(location[0]), default=("", False, None))
        nested, is_final = location.find_location(variables) if location else (None, False)
        if not (is_final or skips_regexes):
            for pattern, block in map(self.regex_locations.__getitem__, self._regex_index.find_candidates(uri)):
                if variables.match_pattern(pattern, uri):
                    return block.find_location(variables)[0] or block, True
        return nested or location, is_final


class NginxServer(NamedTuple):
    names: list[str]
    schemes: set[str]
    is_default: bool
    block: NginxBlock


@dataclass
class _NginxRequest:
    url: RequestUrl
    site: SiteContent
    variables: NginxVariables
    rewrite_line: int = 0

    def route_request(self, server: NginxBlock) -> RuleResponse | None:
        values, runs_server_steps = self.variables.values, True
        location = None
        for redirect_count in range(_MAX_INTERNAL_REDIRECTS):
            if runs_server_steps and isinstance(result := self._run_steps(server), RuleResponse):
                return result
            location = location or server.find_location(self.variables)[0]
            if location and location.is_internal and not (redirect_count or self.rewrite_line):
                return RuleResponse(404, 0, detail="its location is internal")
            uri, runs_server_steps = values["uri"], False
            if isinstance(result := self._run_steps(location) if location else None, RuleResponse):
                return result
            *files, fallback = (location or server).try_files or [""]
            if result is ScriptEnd.LAST or (result is None and values["uri"] != uri):
                location = None
            elif not fallback or fallback.startswith("=") or any(map(self._has_file, files)):
                detail = f"line {self.rewrite_line} is a rewrite, not a redirect"
                return RuleResponse(200, self.rewrite_line, detail=detail) if self.rewrite_line else None
            elif fallback.startswith("@"):
                location = server.exact_locations.get(fallback)
            else:
                values["uri"], _, values["args"] = self.variables.expand_template(fallback).partition("?")
                if values["uri"] == uri or server.find_location(self.variables)[0] is location:
                    return None  # The fallback is a file that the same location serves.
                location, runs_server_steps = None, True
        return RuleResponse(500, self.rewrite_line, detail="the internal rewrites loop")

    def _has_file(self, template: str) -> bool:
        path = pcre.encode_path(self.variables.expand_template(template))
        return self.site.has_file(self.url._replace(path=path, query=self.url.query * (path == self.url.path)))

    def _run_steps(self, block: NginxBlock) -> RuleResponse | ScriptEnd | None:
        subjects, candidates, next_index = None, [], 0
        while block.steps:
            if subjects != (subjects := self._list_subjects()):
                candidates = block.step_index.find_candidates(*subjects)
            if (position := bisect_left(candidates, next_index)) == len(candidates):
                break
            step, next_index = block.steps[candidates[position]], candidates[position] + 1
            try:
                result = self._run_step(step)
            except UnsupportedRuleError as error:
                if (names := step.list_assigned_names()) is None:
                    raise UnsupportedRuleError(f"line {step.line}: {error}") from None
                # Unlike a copy of a header, a value that an `if` decides may be the same for most visitors.
                self.variables.errors |= dict.fromkeys(names, UnsupportedRuleError(str(error)) if step.block else error)
                continue
            if result := (self._run_steps(step.block) if result is True and step.block else result):
                assert result is not True
                return result
        return None

    def _list_subjects(self) -> list[str]:
        values = self.variables.values
        arguments = [field.partition("=")[2] for field in values["args"].split("&")]
        return ["", *(values[name] for name in ("uri", "request_uri", "args", "host", "http_host")), *arguments]

    def _run_step(self, step: NginxStep) -> RuleResponse | ScriptEnd | bool | None:
        """For `if`, return whether its condition holds."""
        variables, arguments = self.variables, step.arguments
        match step.name:
            case "if":
                return self._test_condition(arguments[0], arguments[1], step.pattern)
            case "set":
                name = arguments[0].removeprefix("$")
                variables.values[name] = variables.expand_template(arguments[1])
                variables.errors.pop(name, None)
            case "break":
                return ScriptEnd.BREAK
            case "return":
                status = int(arguments[0]) if re.fullmatch("[0-9]{3}", arguments[0]) else 302
                if status // 100 == 3 and arguments == [str(status)]:
                    return RuleResponse(500, step.line, detail=f"line {step.line} answers {status} with no target")
                location = variables.expand_template(arguments[-1]) if status // 100 == 3 else ""
                line = variables.map_line if "$" in arguments[-1] and variables.map_line else step.line
                return RuleResponse(status, line, pcre.encode_bytes(location), f"line {step.line} answers {status}")
            case _ if step.pattern and variables.match_pattern(step.pattern, variables.values["uri"]):
                return self._apply_rewrite(step.line, *arguments[1:3])
        return None

    def _apply_rewrite(self, line: int, replacement: str, flag: str = "") -> RuleResponse | ScriptEnd | None:
        values = self.variables.values
        path, has_query, query = replacement.removesuffix("?").partition("?")
        path, query = map(self.variables.expand_template, (path, query))
        query = "&".join(filter(None, (query, "" if replacement.endswith("?") else values["args"])))
        if flag in ("permanent", "redirect") or replacement.startswith(("http://", "https://", "$scheme")):
            location = f"{path}{'&' if '?' in path and not has_query else '?'}{query}" if query else path
            return RuleResponse(301 if flag == "permanent" else 302, line, pcre.encode_bytes(location))
        values["uri"], values["args"], self.rewrite_line = path, query, line
        return {"last": ScriptEnd.LAST, "break": ScriptEnd.BREAK}.get(flag)

    def _test_condition(self, subject: str, operator: str, pattern: TextPattern | None) -> bool:
        negated = operator.startswith("!")
        if operator.lstrip("!") in ("-f", "-d", "-e"):
            suffixes = {"f": [""], "d": ["/"], "e": ["", "/"]}[operator[-1]]
            return any(self._has_file(subject + suffix) for suffix in suffixes) != negated
        try:
            value = self.variables.expand_template(subject)
        except ClientVariableError:
            if negated and not (pattern and pattern.text in ("", "^$") and _OPTIONAL_HEADER.match(subject)):
                raise
            return False  # A rule for some visitors does not count.
        if isinstance(pattern, LiteralPattern):
            return (value == pattern.text) != negated
        return self.variables.match_pattern(pattern, value) != negated if pattern else value not in ("", "0")


def parse_rules(source: RuleSource) -> RuleSet:
    directives = parse_directives(source)
    if directives and all(directive.name.startswith(("/", "~", "default")) for directive in directives):
        directives = [NginxDirective(1, "map", ["$request_uri", "$target"], directives)]  # The entries of a map.
    all_directives = list(walk_directives(directives))
    maps = {
        directive.arguments[-1].removeprefix("$"): NginxMap(directive)
        for directive in all_directives
        if directive.name in ("map", "geo") and directive.arguments
    }
    if not any(directive.name in ("return", "rewrite") for directive in all_directives):
        all_directives += (returns := list(_iter_implied_returns(all_directives, maps)))
        directives = [*directives, *returns]
    blocks = [directive.block for directive in all_directives if directive.name == "server" and directive.block]
    servers = [_parse_server(block) for block in blocks or [directives]]
    set_names = {item.arguments[0][1:] for item in all_directives if item.name == "set" and item.arguments}
    named_groups = set(re.findall(r"\(\?P?<(\w+)>", source.text))

    def route_request(url: RequestUrl, site: SiteContent) -> RuleResponse | None:
        server = _select_server(servers, url)
        variables = NginxVariables(url, next(iter(server.names), "").strip("_"), maps)
        variables.values |= dict.fromkeys((set_names | named_groups) - variables.values.keys() - maps.keys(), "")
        for name in server.names:  # The first matching regular expression sets its groups.
            if name.startswith("~") and variables.match_pattern(_compile_server_name(name), url.hostname):
                break
        return _NginxRequest(url, site, variables).route_request(server.block)

    log = ProblemLog()
    for line, cause in _iter_unsupported(all_directives, maps, set_names | named_groups):
        log.add_problem(Code.INVALID_INPUT, RedirectProblemKind.UNREAD, f"cannot be evaluated: {cause}", line)
    return RuleSet(
        route_request,
        log.list_problems(),
        lambda: _iter_sources(all_directives, maps),
        serves_several_hosts=len(servers) > 1 or bool(re.search(r"(?:if|map) [^\n{]*\$(?:http_)?host", source.text)),
        omits_html_extension="$uri.html" in source.text,
    )


def _iter_sources(directives: list[NginxDirective], maps: Mapping[str, NginxMap]) -> Iterator[str]:
    paths: list[str | None] = []
    for directive in directives:
        if directive.name in ("rewrite", "if") and (pattern := _parse_step(directive._replace(block=[])).pattern):
            paths.append(pattern.find_exact_text())
        elif (
            directive.name == "location"
            and directive.arguments
            and any(item.name == "return" for item in directive.block)
        ):
            path = directive.arguments[-1]
            paths.append(RegexPattern(path).find_exact_text() if directive.arguments[0].startswith("~") else path)
    for table in maps.values():
        paths += [*table.exact_keys, *(pattern.find_exact_text() for pattern, _ in table.regex_entries)]
    return (source for path in paths if path and path.startswith("/") for source in pcre.to_source_path(path))


def _iter_implied_returns(directives: list[NginxDirective], maps: Mapping[str, NginxMap]) -> Iterator[NginxDirective]:
    """A file of maps alone leaves its `return` to the server block. Yield one for each map that no other map reads."""
    map_directives = [directive for directive in directives if directive.name == "map"]
    values = (value for directive in map_directives for entry in directive.block for value in entry.arguments)
    texts = [*(table.subject for table in maps.values()), *(value for value in values if "$" in value)]
    used_names = {"".join(groups) for text in texts for groups in VARIABLE.findall(text)}
    for name, table in maps.items():
        if name not in used_names and not table.is_constant:
            step = NginxDirective(table.line, "return", ["301", f"${name}"], [])
            yield NginxDirective(table.line, "if", [f"${name}", "~", "^(?:/|https?://)"], [step])


def _parse_step(directive: NginxDirective) -> NginxStep:
    line, name, arguments, block = directive
    if name == "if" and "".join(arguments).startswith("("):
        arguments = [arguments[0].removeprefix("("), *arguments[1:]]
        arguments = [*arguments[:-1], arguments[-1].removesuffix(")")]
        arguments = arguments[not arguments[0] : len(arguments) - (not arguments[-1])]
    if len(arguments) not in _ARGUMENT_COUNTS[name]:
        raise SitemapError(Code.INVALID_INPUT, f"line {line}: nginx refuses {name} with {len(arguments)} arguments")
    if name == "rewrite" and arguments[2:] and arguments[2] not in _REWRITE_FLAGS:
        raise SitemapError(Code.INVALID_INPUT, f"line {line}: nginx refuses the rewrite flag {arguments[2]!r}")
    if name != "if":
        return NginxStep(line, name, arguments, pcre.compile_pattern(arguments[0]) if name == "rewrite" else None)
    pattern: TextPattern | None = None
    match arguments:
        case [subject]:
            arguments = [subject, ""]
        case ["-f" | "-d" | "-e" | "!-f" | "!-d" | "!-e" as operator, subject]:
            arguments = [subject, operator]
        case [_, "=" | "!=", operand] if "$" not in operand:
            pattern = LiteralPattern(operand)
        case [_, "~" | "~*" | "!~" | "!~*" as operator, operand]:
            pattern = pcre.compile_pattern(operand, ignore_case="*" in operator)
        case _:
            arguments, pattern = ["", ""], UnsupportedPattern("its condition is not supported")
    return NginxStep(line, name, arguments, pattern, NginxBlock(block))


def _parse_server(directives: Sequence[NginxDirective]) -> NginxServer:
    listens = [" ".join(directive.arguments) for directive in directives if directive.name == "listen"]
    names = [name for directive in directives if directive.name == "server_name" for name in directive.arguments]
    schemes = {"https" if re.search(r"\b(?:ssl|quic|443)\b", listen) else "http" for listen in listens}
    return NginxServer(names, schemes or {"http"}, any("default" in text for text in listens), NginxBlock(directives))


@lru_cache
def _compile_server_name(name: str) -> TextPattern:
    return pcre.compile_pattern(name[1:], ignore_case=True)


def _select_server(servers: Sequence[NginxServer], url: RequestUrl) -> NginxServer:
    """If no server listens for the scheme of `url`, a proxy terminates TLS in front of nginx."""

    def rank_name(name: str) -> tuple[int, int]:
        if name.startswith("~"):
            return int(_compile_server_name(name).match_text(url.hostname) is not None), 0
        if name.lower() in (url.hostname, f".{url.hostname}"):
            return 4, 0
        is_match = fnmatchcase(url.hostname, f"*{name}" if name.startswith(".") else name)
        return (2 if name.endswith("*") else 3, len(name)) if is_match else (0, 0)

    listening = [server for server in servers if url.scheme in server.schemes] or servers
    if len(listening) == 1:
        return listening[0]
    return max(listening, key=lambda server: (max(map(rank_name, server.names), default=(0, 0)), server.is_default))


def _iter_unsupported(
    directives: list[NginxDirective], maps: Mapping[str, NginxMap], defined_names: set[str]
) -> Iterator[tuple[int, str]]:
    """Yield the line and the cause of each directive that may redirect, and cannot be evaluated."""
    variables = NginxVariables(RequestUrl("https", "", "/", ""), "", {})
    templates: list[tuple[int, str]] = []
    for directive in directives:
        line, name, arguments, _ = directive
        if name == "include" and not re.search(r"mime\.types|_params$|fastcgi|modules", "".join(arguments)):
            yield line, f"the included file {' '.join(arguments)} is not read"
        elif _EMBEDDED_CODE.match(name) or (name == "error_page" and re.search(r"@|=30\d|://", " ".join(arguments))):
            yield line, f"{name} is not supported"
        elif name == "location" and arguments[:1] in (["~"], ["~*"]):
            if isinstance(pattern := pcre.compile_pattern(arguments[-1]), UnsupportedPattern):
                yield line, pattern.text
        elif name in _ARGUMENT_COUNTS:
            step = _parse_step(directive._replace(block=[]))
            if isinstance(step.pattern, UnsupportedPattern):
                yield line, step.pattern.text
            if name != "set":  # A variable with an unknown value is reported for the URLs that read it.
                templates += [(line, text) for text in (step.arguments[:1] if name == "if" else step.arguments[1:])]
    for line, template in templates:  # The loop appends the subjects of the maps that it finds.
        for name in map("".join, VARIABLE.findall(template)):
            if name in defined_names:
                continue
            if table := maps.get(name):
                defined_names.add(name)
                templates += [] if table.is_constant else [(table.line, table.subject)]
                yield from [(table.line, table.unsupported_cause)] if table.unsupported_cause else []
                continue
            try:
                variables.get_value(name)
            except UnsupportedRuleError as error:
                yield line, str(error)
