"""nginx's variables for one request, including those that `map` defines."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects.rules import RequestUrl
from siteatlas.redirects.servers import pcre
from siteatlas.redirects.servers.nginx_config import NginxDirective
from siteatlas.redirects.text_patterns import LiteralIndex, TextPattern, UnsupportedRuleError

VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\d)|(\w+))", re.ASCII)
_CLIENT_VARIABLE = re.compile(r"(?:http_(?!host$|x_forwarded_proto$)|cookie_|remote_|geoip|invalid_referer)")
_MAX_MAP_DEPTH = 50


def _lowercase_ascii(text: str) -> str:
    return text.encode("latin-1", "replace").lower().decode("latin-1")


class ClientVariableError(UnsupportedRuleError):
    """A value depends on the visitor: a cookie, an optional header or an address."""


class MapEntry(NamedTuple):
    line: int
    value: str


class NginxMap:
    def __init__(self, directive: NginxDirective) -> None:
        self.line, self.subject = directive.line, directive.arguments[0] if directive.name == "map" else "$remote_addr"
        self.default = MapEntry(directive.line, "")
        self.exact_entries: dict[str, MapEntry] = {}
        self.exact_keys = [entry.name for entry in directive.block]
        self.regex_entries: list[tuple[TextPattern, MapEntry]] = []
        self.unsupported_cause: str | None = None
        """Why a subject that matches no entry has an unknown value."""
        has_hostnames = any(entry.name == "hostnames" for entry in directive.block)
        for line, key, arguments, _ in directive.block:
            entry = MapEntry(line, "".join(arguments))
            if key == "default":
                self.default = entry
            elif key == "include":
                self.unsupported_cause = f"the included file {entry.value} is not read"
            elif key.startswith("~"):
                pattern = pcre.compile_pattern(key[1:].removeprefix("*"), ignore_case=key.startswith("~*"))
                self.regex_entries.append((pattern, entry))
            elif has_hostnames and re.match(r"[*.]|.*\*$", key):
                self.unsupported_cause = "wildcard hostnames are not supported"
            elif arguments:
                exact_key = _lowercase_ascii(key.removeprefix("\\"))
                if self.exact_entries.setdefault(exact_key, entry) is not entry and directive.name == "map":
                    raise SitemapError(Code.INVALID_INPUT, f"line {line}: nginx refuses a second map key {key!r}")
        self.is_constant = directive.name == "geo" and not self.exact_entries
        self.index = LiteralIndex([pattern.list_required_literals() for pattern, _ in self.regex_entries])


class NginxVariables:
    """`uri` is decoded, and changes with `rewrite`. Every value is a byte string."""

    def __init__(self, url: RequestUrl, server_name: str, maps: Mapping[str, NginxMap]) -> None:
        self._maps, self._depth = maps, 0
        self.map_line = 0
        """The line of the first map entry that matched."""
        self.errors: dict[str, UnsupportedRuleError] = {}
        """For each variable that `set` may have given an unknown value. It is raised if the variable is read."""
        self.values = {
            "uri": pcre.decode_request_path(url.path),
            "args": url.query,
            "request_uri": url.target,
            "request": f"GET {url.target} HTTP/1.1",
            "request_method": "GET",
            "server_protocol": "HTTP/1.1",
            "host": url.hostname,
            "http_host": url.host,
            "server_name": server_name or url.hostname,
            "server_port": url.port,
            "scheme": url.scheme,
            "http_x_forwarded_proto": url.scheme,
            "https": "on" if url.scheme == "https" else "",
            "document_root": "",
        }

    def expand_template(self, template: str) -> str:
        return pcre.check_length(VARIABLE.sub(lambda name: self.get_value(name[name.lastindex or 0]), template))

    def match_pattern(self, pattern: TextPattern, subject: str) -> bool:
        """A match replaces the numbered groups, and adds its named groups."""
        if (captures := pattern.match_text(subject)) is not None:
            self.values |= dict.fromkeys("123456789", "") | captures
        return captures is not None

    def get_value(self, name: str) -> str:
        if name in self.errors:
            raise self.errors[name]
        if name in self.values:
            return self.values[name]
        if name in self._maps:
            self.values[name] = self._evaluate_map(self._maps[name])
            return self.values[name]
        match name:
            case "document_uri" | "request_filename":
                return self.values["uri"]
            case "query_string":
                return self.values["args"]
            case "is_args":
                return "?" if self.values["args"] else ""
            case _ if name.isdigit():
                return ""
            case _ if name.startswith("arg_"):
                argument = re.search(f"(?i)(?:^|&){name[4:]}=([^&]*)", self.values["args"])
                return argument[1] if argument else ""
        if _CLIENT_VARIABLE.match(name):
            raise ClientVariableError(f"it depends on the visitor's ${name}")
        raise UnsupportedRuleError(f"it depends on ${name}")

    def _evaluate_map(self, table: NginxMap) -> str:
        if table.is_constant:
            return table.default.value
        if self._depth >= _MAX_MAP_DEPTH:
            raise UnsupportedRuleError("its maps refer to each other")
        self._depth += 1
        try:
            return self.expand_template(self._find_entry(table).value)
        finally:
            self._depth -= 1

    def _find_entry(self, table: NginxMap) -> MapEntry:
        try:
            subject = self.expand_template(table.subject)
        except ClientVariableError:
            return table.default  # An entry for some visitors does not count.
        entry = table.exact_entries.get(_lowercase_ascii(subject))
        if entry is None and table.unsupported_cause:
            raise UnsupportedRuleError(table.unsupported_cause)
        if entry is None and subject:
            candidates = map(table.regex_entries.__getitem__, table.index.find_candidates(subject))
            entry = next((entry for pattern, entry in candidates if self.match_pattern(pattern, subject)), None)
        self.map_line = entry.line if entry and self._depth == 1 else self.map_line
        return entry or table.default
