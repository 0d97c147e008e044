"""Apache's `RewriteCond` and `RewriteRule`."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote_plus

from siteatlas.redirects.rule_set import SiteContent
from siteatlas.redirects.rules import RequestUrl, RuleResponse
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.text_patterns import (
    Captures,
    LiteralIndex,
    RegexPattern,
    TextPattern,
    UnsupportedPattern,
    UnsupportedRuleError,
)

_TEMPLATE_TOKEN = re.compile(r"\\(.)|\$(\d)|%(\d)|%\{([^}]*)\}|\$\{([^}:]*):", re.S)
_CLIENT_VARIABLE = re.compile(r"(?i)%\{(?:HTTP_(?!HOST)|HTTP:(?!Host|X-Forwarded-Proto)|REMOTE_)[^}]*\}")
_OPTIONAL_HEADER = re.compile(r"(?i)%\{HTTP[_:](?!USER.AGENT|ACCEPT)[^}]*\}")
_FILE_TESTS = ("-f", "-s", "-F", "-d", "-l", "-L", "-h", "-x")
_INDEXED_SUBJECTS = ("%{REQUEST_URI}", "%{QUERY_STRING}", "%{THE_REQUEST}", "%{HTTP_HOST}")
_FLAG_ALIASES = {
    "REDIRECT": "R",
    "LAST": "L",
    "NOCASE": "NC",
    "NOESCAPE": "NE",
    "QSAPPEND": "QSA",
    "QSDISCARD": "QSD",
    "CHAIN": "C",
    "SKIP": "S",
    "GONE": "G",
    "FORBIDDEN": "F",
    "PROXY": "P",
    "PASSTHROUGH": "PT",
    "ENV": "E",
    "ORNEXT": "OR",
    "NOSUBREQ": "NS",
    "TYPE": "T",
    "HANDLER": "H",
    "COOKIE": "CO",
    "DISCARDPATH": "DPI",
    "NOVARY": "NV",
}
_SUPPORTED_FLAGS = {*_FLAG_ALIASES.values(), "END", "B", "UNSAFEALLOW3F", "UNSAFEPREFIXSTAT"}
_UNSUPPORTED_FLAGS = {"N", "NEXT", "QSL", "QSLAST", "BNP", "BACKREFNOPLUS", "BCTLS", "BNE", "UNC"}
_NON_ROUTING_FLAGS = {"E", "T", "CO", "NC", "NE", "NS"}
_REDIRECT_STATUSES = {"": 302, "temp": 302, "permanent": 301, "seeother": 303}


class InvalidDirectiveError(UnsupportedRuleError):
    """Apache refuses the whole file because of this directive."""


class RewriteCondition(NamedTuple):
    subject: str
    test: TextPattern | str
    """A pattern, or one of `_FILE_TESTS`."""
    negated: bool
    is_alternative: bool
    """Whether `[OR]` joins it to the next condition."""


class RewriteRule(NamedTuple):
    line: int
    pattern: TextPattern
    negated: bool
    substitution: str
    flags: dict[str, str]
    conditions: tuple[RewriteCondition, ...]
    assignments: dict[str, str]
    """The template of each variable that an `E` flag sets."""

    def list_required_literals(self) -> list[str]:
        literals = [] if self.negated else self.pattern.list_required_literals()
        for index, (subject, test, negated, is_alternative) in enumerate(self.conditions):
            is_optional = is_alternative or (index > 0 and self.conditions[index - 1].is_alternative)
            if subject in _INDEXED_SUBJECTS and not (negated or is_optional or isinstance(test, str)):
                literals += test.list_required_literals()
        return literals


@dataclass
class RewriteEngine:
    """The rules of one context, evaluated for a GET request with no cookie or other optional header."""

    is_per_directory: bool
    """True for a `.htaccess` or a `<Directory>`, where a pattern sees the path without its leading slash."""
    rules: list[RewriteRule] = field(default_factory=list)
    is_enabled: bool = False
    base: str | None = None
    _pending_conditions: list[RewriteCondition] = field(default_factory=list)
    assigned_variables: set[str] = field(default_factory=set)
    _index: LiteralIndex | None = None

    def add_directive(self, line: int, name: str, arguments: list[str], cause: str | None) -> None:
        """`cause` says why a rule in this section cannot be evaluated. Such a rule is added, and then raises."""
        if name == "rewriteengine" and not cause:
            self.is_enabled = "".join(arguments).lower() == "on"
        elif name == "rewritebase" and arguments:
            self.base = f"{arguments[0].removesuffix('/')}/"
        elif name in ("rewritecond", "rewriterule"):
            if len(arguments) < 2:
                raise InvalidDirectiveError("it needs two arguments")
            subject, operand, flags = *arguments[:2], _parse_flags(arguments[2]) if arguments[2:] else []
            if name == "rewritecond":
                self._add_condition(subject, operand, dict(flags), cause or self._find_unknown_variable(subject))
            else:
                self._add_rule(line, subject, operand, flags, cause or self._find_unknown_variable(operand))

    def _find_unknown_variable(self, template: str) -> str | None:
        for *_, name, map_name in _TEMPLATE_TOKEN.findall(template):
            if map_name:
                return f"it uses the RewriteMap {map_name!r}"
            if name and name.upper() not in _KNOWN_VARIABLES and name.upper() not in self.assigned_variables:
                return f"it depends on %{{{name}}}"
        return None

    def _add_condition(self, subject: str, operand: str, flags: dict[str, str], cause: str | None) -> None:
        negated, operand = operand.startswith("!"), operand.removeprefix("!")
        test: TextPattern | str = operand
        if client_variable := _CLIENT_VARIABLE.search(subject):
            # A rule for some visitors does not count. Whether a rule for all the others applies is unknown.
            if not negated or (_OPTIONAL_HEADER.fullmatch(subject) and operand in ("^$", '=""', "=")):
                test, negated, cause = RegexPattern("(?!)"), False, None
            else:
                test = UnsupportedPattern(cause := f"it depends on the visitor's {client_variable[0]}")
        elif subject.lower() == "expr" or re.match(r"[<>]|-(?:eq|ge|gt|le|lt|ne|U)", operand):
            test = UnsupportedPattern(cause := f"the test {operand!r} is not supported")
        elif cause:
            test = UnsupportedPattern(cause)
        elif operand.startswith("="):
            test = RegexPattern("^" + pcre.escape_text(operand[1:].removeprefix('""')) + "$", "NC" in flags)
        elif operand not in _FILE_TESTS:
            test = pcre.compile_pattern(operand, ignore_case="NC" in flags)
        self._pending_conditions.append(RewriteCondition(subject, test, negated, "OR" in flags))
        if cause := cause or (test.text if isinstance(test, UnsupportedPattern) else None):
            raise UnsupportedRuleError(cause)

    def _add_rule(
        self, line: int, source: str, substitution: str, flag_items: list[tuple[str, str]], cause: str | None
    ) -> None:
        flags = dict(flag_items)
        if unsupported := flags.keys() & _UNSUPPORTED_FLAGS:
            cause = f"the flag {min(unsupported)} is not supported"
        status, skip_count = flags.get("R", "").lower(), flags.get("S", "0")
        is_valid_status = status in _REDIRECT_STATUSES or re.fullmatch("[2345][0-9]{2}", status)
        if not (is_valid_status and re.fullmatch("[0-9]{1,9}", skip_count)):
            cause = "the value of its R or S flag is invalid"
        fields = (value.lstrip("!").partition(":") for name, value in flag_items if name == "E")
        assignments = {f"ENV:{name.upper()}": template for name, _, template in fields}
        self.assigned_variables |= assignments.keys()
        pattern = pcre.compile_pattern(source.removeprefix("!"), ignore_case="NC" in flags)
        conditions, self._pending_conditions = self._pending_conditions, []
        if cause:
            conditions = [*conditions[:-1], *(last._replace(is_alternative=False) for last in conditions[-1:])]
            conditions.append(RewriteCondition("", UnsupportedPattern(cause), False, False))
        negated = source.startswith("!")
        self.rules.append(RewriteRule(line, pattern, negated, substitution, flags, tuple(conditions), assignments))
        if cause := cause or (pattern.text if isinstance(pattern, UnsupportedPattern) else None):
            raise UnsupportedRuleError(cause)

    def list_sources(self) -> Iterator[str]:
        for rule in self.rules:
            if "R" in rule.flags and not rule.negated:
                tests = [test for subject, test, *_ in rule.conditions if subject == "%{QUERY_STRING}"]
                fields = (pcre.find_exact_query(test) for test in tests if not isinstance(test, str))
                query = f"?{'&'.join(filter(None, fields))}" if tests else ""
                yield from (path + query for path in pcre.to_source_path(rule.pattern.find_exact_text()))

    def apply_rules(
        self, client_url: RequestUrl, url: RequestUrl, site: SiteContent, *, is_internal_redirect: bool
    ) -> tuple[RuleResponse | None, RequestUrl | None]:
        """Run the rules once. Return the response and, if a `.htaccess` must run again, the rewritten URL."""
        if not (self.is_enabled and self.rules and pcre.decode_request_path(url.path).startswith(self.base or "/")):
            return None, None
        self._index = self._index or LiteralIndex([rule.list_required_literals() for rule in self.rules])
        request = _RewriteRequest(self, _build_variables(client_url, url, is_internal_redirect), url, site)
        candidates, next_index, last_match = self._index.find_candidates(*request.list_subjects()), 0, -1
        while (position := bisect_left(candidates, next_index)) < len(candidates):
            index = candidates[position]
            rule, next_index = self.rules[index], index + 1
            if index and "C" in self.rules[index - 1].flags and last_match != index - 1:
                continue
            try:
                if not request.apply_rule(rule):
                    continue
            except UnsupportedRuleError as error:
                if rule.substitution != "-" or rule.flags.keys() - _NON_ROUTING_FLAGS:
                    raise UnsupportedRuleError(f"line {rule.line}: {error}") from None
                request.unknown_variables |= dict.fromkeys(rule.assignments, str(error))
                continue
            if request.is_final or rule.flags.keys() & {"L", "PT"}:
                break
            last_match, next_index = index, next_index + int(rule.flags.get("S") or 0)
            if rule.substitution != "-":
                candidates = self._index.find_candidates(*request.list_subjects())
        return request.build_response()


@dataclass
class _RewriteRequest:
    """The state of one request while the rules run. Text is a byte string, and `path` is decoded."""

    engine: RewriteEngine
    variables: dict[str, str]
    url: RequestUrl
    site: SiteContent
    status: int = 200
    line: int = 0
    is_final: bool = False
    escapes_location: bool = True
    unknown_variables: dict[str, str] = field(default_factory=dict)
    """The cause, for each variable that a rule may have set to an unknown value."""

    def __post_init__(self) -> None:
        self.path = self.variables["REQUEST_URI"]
        """It is an absolute URL after a rule with `R`."""
        self.subject = self.path.removeprefix(self.engine.base or "/") if self.engine.is_per_directory else self.path
        """What the next pattern is matched against."""

    def list_subjects(self) -> list[str]:
        return [self.path, self.subject, *(self.variables[name[2:-1]] for name in _INDEXED_SUBJECTS)]

    def apply_rule(self, rule: RewriteRule) -> bool:
        """Return whether `rule` matched."""
        captures = rule.pattern.match_text(self.subject)
        if (captures is None) != rule.negated:
            return False
        captures = captures or {}
        if (condition_captures := self._test_conditions(rule, captures)) is None:
            return False
        flags = rule.flags
        for name, template in rule.assignments.items():
            try:
                self.variables[name] = self._expand_template(template, captures, condition_captures)
                self.unknown_variables.pop(name, None)
            except UnsupportedRuleError as error:
                self.unknown_variables[name] = str(error)
        status = _REDIRECT_STATUSES.get(flags["R"].lower()) or int(flags["R"]) if "R" in flags else 200
        status = 410 if "G" in flags else 403 if "F" in flags else 200 if "P" in flags else status
        self.is_final = status >= 400 or bool(flags.keys() & {"END", "P"})
        if status >= 400:
            self.status, self.line = status, rule.line
        elif rule.substitution != "-":
            if "B" in flags:
                captures, condition_captures = (
                    {name: quote_plus(value, encoding="latin-1") for name, value in groups.items()}
                    for groups in (captures, condition_captures)
                )
            self.status, self.line, self.escapes_location = status, rule.line, "NE" not in flags
            self._set_target(self._expand_template(rule.substitution, captures, condition_captures), flags)
        return True

    def _set_target(self, target: str, flags: dict[str, str]) -> None:
        path, has_query, query = target.partition("?")
        old_query = "" if "QSD" in flags else self.variables["QUERY_STRING"]
        parts = [query, old_query] if "QSA" in flags or not has_query else [query]
        self.variables["QUERY_STRING"] = "&".join(filter(None, parts))
        self.subject = path
        if re.match("(?i)https?://", path):
            self.status = 302 if self.status == 200 and "P" not in flags else self.status
        else:
            if not path.startswith("/"):
                # With no RewriteBase, Apache puts the file system path of the directory into a redirect.
                is_file_path = self.engine.is_per_directory and self.status != 200
                path = (self.engine.base or ("/DOCUMENT_ROOT/" if is_file_path else "/")) + path
            if self.status != 200:
                self.subject = path = f"{self.url.scheme}://{self.url.host}{path}"
        self.path = path

    def _test_conditions(self, rule: RewriteRule, rule_captures: Captures) -> Captures | None:
        """Return the groups of the last matched condition, or None if the conditions fail."""
        captures: Captures = {}
        error = group_error = None
        group_holds = False
        for position, (subject, test, negated, is_alternative) in enumerate(rule.conditions, 1):
            try:
                if not group_holds:
                    match = self._match_condition(subject, test, rule_captures, captures)
                    group_holds = (match is None) == negated
                    captures = match or captures if group_holds else captures
            except UnsupportedRuleError as cause:
                group_error = cause
            if not is_alternative or position == len(rule.conditions):
                if not (group_holds or group_error):
                    return None
                error, group_holds, group_error = error or (None if group_holds else group_error), False, None
        if error:
            raise error
        return captures

    def _match_condition(self, subject: str, test: TextPattern | str, *captures: Captures) -> Captures | None:
        if isinstance(test, UnsupportedPattern) or _CLIENT_VARIABLE.search(subject):
            return None if isinstance(test, str) else test.match_text("")
        self.variables["REQUEST_FILENAME"] = self.variables["SCRIPT_FILENAME"] = self.path
        value = self._expand_template(subject, *captures)
        if not isinstance(test, str):
            return test.match_text(value)
        path = pcre.encode_path(re.sub("//+", "/", f"/{value}"))
        is_directory = self.site.has_file(self.url._replace(path=f"{path.removesuffix('/')}/", query=""))
        is_file = not is_directory and self.site.has_file(self.url._replace(path=path, query=""))
        return {} if (is_directory if test == "-d" else is_file and test in ("-f", "-s", "-F")) else None

    def _expand_template(self, template: str, rule_captures: Captures, condition_captures: Captures) -> str:
        def expand_token(token: re.Match[str]) -> str:
            character, rule_group, condition_group, name, map_name = token.groups()
            if name is None and map_name is None:
                captures = rule_captures if rule_group else condition_captures
                return character or captures.get(rule_group or condition_group, "")
            key = (name or "").upper()
            is_defined = key in self.variables or key in self.engine.assigned_variables
            if key in self.unknown_variables or not is_defined:
                raise UnsupportedRuleError(self.unknown_variables.get(key, f"it depends on {token[0]}"))
            return self.variables.get(key, "")

        return pcre.check_length(_TEMPLATE_TOKEN.sub(expand_token, template))

    def build_response(self) -> tuple[RuleResponse | None, RequestUrl | None]:
        if not self.line:
            return None, None
        path, query = self.path, self.variables["QUERY_STRING"]
        if self.escapes_location or self.status == 200:
            path = pcre.encode_path(path)
            query = query if query == self.url.query else pcre.encode_path(query)
        if self.status == 200:
            runs_again = self.engine.is_per_directory and not self.is_final and path.startswith("/")
            response = RuleResponse(200, self.line, detail=f"line {self.line} is a rewrite, not a redirect")
            return response, self.url._replace(path=path, query=query) if runs_again else None
        location = pcre.encode_bytes(f"{path}?{query}" if query else path)
        return RuleResponse(self.status, self.line, location, f"line {self.line} answers {self.status}"), None


def _build_variables(client_url: RequestUrl, url: RequestUrl, is_internal_redirect: bool) -> dict[str, str]:
    is_https, path = url.scheme == "https", pcre.decode_request_path(url.path)
    return {
        **dict.fromkeys(("REQUEST_URI", "REQUEST_FILENAME", "SCRIPT_FILENAME"), path),
        **dict.fromkeys(("HTTP_HOST", "HTTP:HOST"), url.host),
        **dict.fromkeys(("REQUEST_SCHEME", "HTTP:X-FORWARDED-PROTO"), url.scheme),
        "QUERY_STRING": url.query,
        "THE_REQUEST": f"GET {client_url.target} HTTP/1.1",
        "REQUEST_METHOD": "GET",
        "SERVER_NAME": url.hostname,
        "SERVER_PORT": url.port,
        "HTTPS": "on" if is_https else "off",
        "ENV:HTTPS": "on" if is_https else "",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "IS_SUBREQ": "false",
        "DOCUMENT_ROOT": "",
        "ENV:REDIRECT_STATUS": "200" if is_internal_redirect else "",
    }


_SAMPLE_URL = RequestUrl("https", "", "/", "")
_KNOWN_VARIABLES = _build_variables(_SAMPLE_URL, _SAMPLE_URL, False).keys()


def _parse_flags(text: str) -> list[tuple[str, str]]:
    """Return the short upper-case name and the value of each flag in `text`, such as `[R=301,L]`."""
    if not (text.startswith("[") and text.endswith("]")):
        raise InvalidDirectiveError(f"its third argument, {text!r}, is not a list of flags in brackets with no space")
    fields = (flag.strip().partition("=") for flag in text[1:-1].split(",") if flag.strip())
    flags = [(_FLAG_ALIASES.get(name.upper(), name.upper()), value) for name, _, value in fields]
    if unknown := {name for name, _ in flags} - _SUPPORTED_FLAGS - _UNSUPPORTED_FLAGS:
        raise InvalidDirectiveError(f"{min(unknown)} is not a flag")
    return flags
