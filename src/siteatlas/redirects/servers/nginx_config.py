"""Parse nginx's configuration syntax into a tree of directives."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from siteatlas.core.errors import Code, SitemapError
from siteatlas.redirects.server_format import RuleSource
from siteatlas.redirects.servers import pcre

_TOKEN = re.compile(
    r"""[ \t\r\n]+|#[^\n]*|(?P<mark>[;{}])|"(?P<double>(?:\\.|[^\\"])*+)"|'(?P<single>(?:\\.|[^\\'])*+)'"""
    r"""|(?P<word>(?:\\.|\$\{|[^ \t\r\n;{\\])++)""",
    re.S,
)
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n"}
_MAX_DEPTH, _MAX_INCLUDES = 32, 1000


class NginxDirective(NamedTuple):
    line: int
    name: str
    arguments: list[str]
    block: list[NginxDirective]


def parse_directives(source: RuleSource) -> list[NginxDirective]:
    """An `include` that `source` can read is replaced by its directives, which take the line of the `include`."""
    include_count = 0

    def parse_text(text: str, depth: int, include_line: int) -> list[NginxDirective]:
        nonlocal include_count
        blocks: list[list[NginxDirective]] = [[]]
        for line, words, mark in _iter_statements(pcre.to_byte_string(text)):
            if (mark == "}") == bool(words) or (mark == "}" and len(blocks) == 1):
                raise SitemapError(Code.INVALID_INPUT, f'line {line}: unexpected "{mark}" in an nginx configuration')
            if len(blocks) + depth > _MAX_DEPTH or include_count > _MAX_INCLUDES:
                raise SitemapError(Code.LIMIT_EXCEEDED, f"line {line}: too many nested blocks or included files")
            if mark == "}":
                blocks.pop()
            elif words[0] == "include" and len(words) == 2 and (texts := source.read_includes(words[1])):
                for included_text in texts:
                    include_count += 1
                    blocks[-1] += parse_text(included_text, depth + len(blocks), include_line or line)
            else:
                blocks[-1].append(directive := NginxDirective(include_line or line, words[0], words[1:], []))
                blocks += [directive.block] if mark == "{" else []
        if len(blocks) > 1:
            raise SitemapError(Code.INVALID_INPUT, 'a block of the nginx configuration has no closing "}"')
        return blocks[0]

    return parse_text(source.text, 0, 0)


def _iter_statements(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Yield the first line, the words and the closing mark of each statement."""
    words: list[str] = []
    line = first_line = 1
    for token in _TOKEN.finditer(text):
        first_line = first_line if words else line
        if token.lastgroup == "mark":
            yield first_line, words, token[0]
            words = []
        elif token.lastgroup:
            word = token[token.lastgroup]
            words.append(re.sub(r"""\\([\\"'trn])""", lambda escape: _ESCAPES.get(escape[1], escape[1]), word))
        line += token[0].count("\n")
    if words:
        raise SitemapError(Code.INVALID_INPUT, f'line {first_line}: an nginx directive has no closing ";"')


def walk_directives(directives: Sequence[NginxDirective]) -> Iterator[NginxDirective]:
    """Yield every directive at any depth, except the entries of `map`, `geo` and `types`."""
    for directive in directives:
        yield directive
        if directive.name not in ("map", "geo", "types"):
            yield from walk_directives(directive.block)
