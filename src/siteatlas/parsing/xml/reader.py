"""Read an XML sitemap or feed.

A document is processed in chunks, each a run of whole entries, so memory does not grow with its size and a repair
costs only the chunk that needs it. Every chunk is brought into one normal form, from which `extract` makes the columns.
"""

import re
from collections.abc import Callable, Collection, Sequence

from lxml import etree
lazy import polars as pl

from siteatlas.core.errors import Code, ProblemLog, SitemapError
from siteatlas.core.options import MIB
from siteatlas.model.extensions import EXTENSION_ELEMENTS, NAMESPACES
from siteatlas.model.scan import DocumentKind
from siteatlas.parsing.encoding import apply_declared_encoding, repair_utf8
from siteatlas.parsing.result import NormalizedChunk, ParseResult, PendingRows
from siteatlas.parsing.xml.character_repair import close_cdata_sections, repair_characters
from siteatlas.parsing.xml.chunks import find_content_end, split_chunks
from siteatlas.parsing.xml.namespaces import NamespaceBindings
from siteatlas.parsing.xml.normalization import ENTRY_PATHS, evaluate_xpath, normalize_chunk
from siteatlas.parsing.xml.problems import LineCounter, keep_newlines, log_malformed
from siteatlas.parsing.xml.prolog import RootTag, check_prolog, find_root
lazy from siteatlas.model.schema import conform_to_schema
lazy from siteatlas.parsing.xml.extract import extract_entries, extract_line_numbers
lazy from siteatlas.parsing.xml.grammar import is_normalized
lazy from siteatlas.parsing.xml.respelling import respell_markup
lazy from siteatlas.parsing.xml.structure_repair import StructureRepairer
lazy from siteatlas.parsing.xml.tag_repair import repair_tags
lazy from siteatlas.parsing.xml.xml_base import apply_xml_bases, find_root_base

type ChunkInspector = Callable[[etree._Element, int, ProblemLog], None]
"""Receives a chunk's root, the number to add to a `sourceline`, and the document's log.

It is called for every chunk of an index, and skipped for a chunk of a urlset that passed the strict grammar.
"""

CHUNK_BYTES = 256 * 1024
_CHUNKS_PER_GROUP = 16
_MAX_PENDING_BYTES = 256 * 1024
_MIN_GRAMMAR_BYTES = 4 * 1024  # lxml parses a smaller document in less time than a Polars call takes to start.
_MAX_GRAMMAR_BYTES = 16 * MIB  # To split a string, Polars reserves 16 bytes for each of its bytes.
_MAX_TAGS_PER_CHUNK = 4_000_000
_MAX_LINES_PER_CHUNK = 10_000_000
_MAX_ENTRY_DEPTH = 5
_MAX_IRREGULAR_ENTRIES = 1_000_000
_TAG_REPAIR_BYTES = 4 * 1024
_LOC_TAG, _NEWS_TAG = f"{{{NAMESPACES['sm']}}}loc", f"{{{NAMESPACES['news']}}}news"
_DELETE_REFERENCE = re.compile(rb"&#(?:0*127|[xX]0*7[fF]);")


def read_xml(
    data: bytes, columns: Collection[str], encoding: str | None, inspector: ChunkInspector | None
) -> ParseResult:
    """`encoding` is the one that `data` was already converted to UTF-8 from, if any."""
    log = ProblemLog()
    if not encoding:
        data, encoding = apply_declared_encoding(data, log)
    if b"\r" in data and b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if not (root := find_root(data)):
        raise SitemapError(Code.NOT_A_SITEMAP, f"no sitemap or feed is left after decoding it as {encoding}")
    check_prolog(data, root, log)
    result = _XmlReader(data, root, columns, log, inspector).read_entries()
    result.encoding, result.problems = encoding, log.list_problems()
    return result


class _XmlReader:
    def __init__(
        self, data: bytes, root: RootTag, columns: Collection[str], log: ProblemLog, inspector: ChunkInspector | None
    ) -> None:
        self._data, self._root, self._log, self._inspector = data, root, log, inspector
        self._columns = {"loc", *columns, *(["lastmod"] if "modified" in columns else [])}
        self._result = ParseResult(root.kind)
        self._lines = LineCounter(data)
        self._bindings = NamespaceBindings(data, root, log)
        self._used_prefixes: frozenset[str] = frozenset()
        self._previous_chunk_needed_repair = False
        self._irregular_count = 0
        self._rewrite_count = 0  # The chunks that lxml has rewritten since the last one in the normal form.
        self._parser = etree.XMLParser(
            resolve_entities=False, collect_ids=False, remove_blank_text=True, remove_comments=True, remove_pis=True
        )

    def read_entries(self) -> ParseResult:
        end, is_truncated = find_content_end(self._data, self._root, self._log)
        lines = LineCounter(self._data)
        size = end if self._root.is_feed else CHUNK_BYTES * _CHUNKS_PER_GROUP
        groups = (
            self._normalize_group(start, stop, is_truncated and stop == end)
            for start, stop in split_chunks(self._data, self._root.end, end, size)
        )
        if len(self._data) <= _MAX_PENDING_BYTES or self._root.kind == DocumentKind.INDEX:
            pending = [chunk._replace(first_line=lines.get_line(start)) for group in groups for start, chunk in group]
            self._result.rows = PendingRows(pending, sum(chunk.data.count(b"<url>") for chunk in pending))
        else:
            self._result.rows = pl.concat([self._extract_group(group, lines) for group in groups])
        if is_truncated:
            reason = "the document ends early, so any entries after this point are missing"
            log_malformed(self._log, reason, self._lines.get_line(len(self._data)), lost=True)
        return self._result

    def _extract_group(self, group: Sequence[tuple[int, NormalizedChunk]], lines: LineCounter) -> pl.DataFrame:
        chunks = [chunk for _, chunk in group]
        may_have_extensions = self._used_prefixes or any(chunk.is_rewritten for chunk in chunks)
        frame = extract_entries(chunks, self._columns - {"line", *(() if may_have_extensions else EXTENSION_ELEMENTS)})
        irregular_count = frame.height - int(frame["loc"].str.starts_with("http").sum())
        if (total := self._irregular_count + irregular_count) > _MAX_IRREGULAR_ENTRIES:
            raise SitemapError(Code.LIMIT_EXCEEDED, f"over {_MAX_IRREGULAR_ENTRIES:,} entries have no absolute URL")
        self._irregular_count = total
        # Counting lines is slow, so it is done only where a problem is likely to need them.
        if "line" in self._columns or irregular_count:
            numbered = [chunk._replace(first_line=lines.get_line(start)) for start, chunk in group]
            frame = frame.with_columns(extract_line_numbers(numbered))
            start, chunk = group[-1]
            is_verbatim = not chunk.is_rewritten and self._data.startswith(chunk.data, start)
            if is_verbatim and (offset := chunk.data.rfind(b"<loc>")) >= 0:
                lines.skip_to(start + offset, frame["line"][-1])
        return conform_to_schema(frame, sorted({"line", *self._columns} - {"sitemap"}))

    def _normalize_group(self, start: int, stop: int, is_truncated: bool) -> list[tuple[int, NormalizedChunk]]:
        """Return each chunk with its offset. A valid group stays whole; lxml needs small chunks to be fast."""
        if self._root.is_feed or stop - start <= CHUNK_BYTES:
            return [(start, self._normalize_span(start, stop, is_truncated))]
        is_candidate = not (is_truncated or self._bindings.has_unreported_prefixes)
        if is_candidate and (normalized := self._find_normal_form(self._data[start:stop])):
            return [(start, normalized)]
        spans = split_chunks(self._data, start, stop, CHUNK_BYTES)
        return [(first, self._normalize_span(first, last, is_truncated and last == stop)) for first, last in spans]

    def _normalize_span(self, start: int, stop: int, is_truncated: bool) -> NormalizedChunk:
        chunk, is_strict = self._bindings.correct_declarations(self._data[start:stop]), bool(self._inspector)
        if not is_truncated and (normalized := self._find_normal_form(chunk)):
            return normalized
        line = self._lines.get_line(start)
        chunk = self._repair_wellformed_errors(chunk, line)
        # A generator that does not escape fails to throughout, so after one repair the first attempt is skipped.
        root = None if is_truncated or self._previous_chunk_needed_repair else self._parse_chunk(chunk)
        if not isinstance(root, etree._Element):
            chunk = self._repair_text(chunk, line, is_truncated)
            if not is_truncated and self._is_normalized(chunk, is_strict):
                return NormalizedChunk(chunk)
            if (root := self._repair_markup(chunk, line, is_truncated)) is None:
                return NormalizedChunk(b"")
        if self._inspector and not self._root.is_feed:
            self._inspector(root, line - 1, self._log)
            if not is_truncated and self._is_normalized(chunk, strict=False):
                return NormalizedChunk(chunk)
        if self._root.is_feed:
            self._prepare_feed(root, chunk)
        else:
            self._read_structure(root, line)
        self._rewrite_count += 1
        return NormalizedChunk(normalize_chunk(root, self._root.kind, self._columns, line), is_rewritten=True)

    def _find_normal_form(self, chunk: bytes) -> NormalizedChunk | None:
        """Return `chunk`, respelled if necessary, unless it needs lxml."""
        # If chunk after chunk needs lxml, the grammar is tried only after 1, 2, 4, 8... of them.
        if self._rewrite_count.bit_count() > 1 or not self._can_apply_grammar(chunk):
            return None
        is_strict = bool(self._inspector)
        if not self._is_normalized(chunk, is_strict):
            original, chunk = chunk, chunk if self._previous_chunk_needed_repair else respell_markup(chunk)
            if chunk == original or not self._is_normalized(chunk, is_strict):
                return None
        return NormalizedChunk(chunk)

    def _can_apply_grammar(self, chunk: bytes) -> bool:
        is_large_urlset = self._root.kind == DocumentKind.URLSET and len(self._data) >= _MIN_GRAMMAR_BYTES
        return is_large_urlset and len(chunk) <= _MAX_GRAMMAR_BYTES

    def _is_normalized(self, chunk: bytes, strict: bool) -> bool:
        if not self._can_apply_grammar(chunk) or (declared := self._bindings.get_standard_prefixes()) is None:
            return False
        # Many sites declare every extension and use none, and a smaller grammar compiles faster.
        if not is_normalized(chunk, self._used_prefixes, strict):
            added = declared - self._used_prefixes
            if len(self._data) <= _MAX_PENDING_BYTES:
                added = {prefix for prefix in added if f"<{prefix}:".encode() in chunk}
            self._used_prefixes |= added
            if not added or not is_normalized(chunk, self._used_prefixes, strict):
                return False
        if "news" in self._used_prefixes and self._columns != {"loc"}:
            self._result.has_news = self._result.has_news or b"<news:news" in chunk
        self._rewrite_count = 0
        return True

    def _prepare_feed(self, root: etree._Element, chunk: bytes) -> None:
        # Each entry's text includes that of the entries inside it.
        depth = "count(ancestor-or-self::*[local-name()='item' or local-name()='entry'])"
        if evaluate_xpath(root, f"boolean({ENTRY_PATHS[self._root.kind].entries}[{depth} >= {_MAX_ENTRY_DEPTH}])"):
            raise SitemapError(Code.LIMIT_EXCEEDED, f"the feed's entries are nested {_MAX_ENTRY_DEPTH} or more deep")
        root_base = find_root_base(self._data[self._root.start : self._root.end])
        if root_base or b"xml:base" in chunk:
            apply_xml_bases(root, ENTRY_PATHS[self._root.kind], root_base)

    def _read_structure(self, root: etree._Element, line: int) -> None:
        """Make each child of `root` an entry with one `loc`, and record the sitemaps that `root` lists."""
        entry_path = ENTRY_PATHS[self._root.kind].entries
        loc_and_text_count = "count(descendant::sm:loc) + count(text()[normalize-space()])"
        if any(
            evaluate_xpath(root, count) != len(root) for count in (f"count({entry_path}/sm:loc[1])", loc_and_text_count)
        ):
            repairer = StructureRepairer(entry_path.removeprefix("sm:"), line, self._log)
            self._result.children += repairer.repair_entries(root)
        if self._root.kind == DocumentKind.INDEX:
            locs = (next(entry.iterchildren(_LOC_TAG), entry) for entry in root)
            self._result.children += [
                ("".join(loc.itertext()).strip() if loc.tag == _LOC_TAG else "", line - 1 + (loc.sourceline or 1))
                for loc in locs
            ]
        else:
            self._result.has_news |= next(root.iter(_NEWS_TAG), None) is not None

    def _parse_chunk(self, chunk: bytes) -> etree._Element | etree.XMLSyntaxError:
        try:
            return etree.fromstring(self._bindings.wrap_in_root(chunk), self._parser)
        except etree.XMLSyntaxError as error:
            return error.with_traceback(None)  # Its frames would keep the whole document in memory.

    def _repair_wellformed_errors(self, chunk: bytes, line: int) -> bytes:
        """Apply the limit and the repairs that the parser would not trigger."""
        # The tree of so many tags would take gigabytes, and libxml2 rejects a text node of ten million bytes.
        for byte, name, limit in ((b"<", "tags", _MAX_TAGS_PER_CHUNK), (b"\n", "lines", _MAX_LINES_PER_CHUNK)):
            if len(chunk) > limit and chunk.count(byte) > limit:
                raise SitemapError(Code.LIMIT_EXCEEDED, f"over {limit:,} {name} with no break between entries")
        if b"[" in chunk and chunk.count(b"<![CDATA[") > chunk.count(b"]]>"):
            chunk = close_cdata_sections(chunk, line, self._log)
        chunk = chunk.replace(b"\x7f", b"%7F")  # The only control character that XML allows, and no URL does.
        return _DELETE_REFERENCE.sub(b"%7F", chunk) if b"#" in chunk else chunk

    def _repair_text(self, chunk: bytes, line: int, is_truncated: bool) -> bytes:
        if is_truncated:  # It may end inside a character or an entity, which is not a separate problem.
            chunk = chunk[: max(chunk.rfind(b">") + 1, chunk.rfind(b"</") + 2 if b"</" in chunk else 0)]
        problem_count = len(self._log)
        chunk = repair_characters(repair_utf8(chunk, self._log, line), line, self._log)
        self._previous_chunk_needed_repair = len(self._log) > problem_count
        return chunk

    def _repair_markup(self, chunk: bytes, line: int, is_truncated: bool) -> etree._Element | None:
        """Parse `chunk`, after declaring its prefixes and repairing its tags if that is necessary."""
        result = None if is_truncated else self._parse_chunk(chunk)
        if isinstance(result, etree.XMLSyntaxError) and result.code == etree.ErrorTypes.NS_ERR_UNDEFINED_NAMESPACE:
            self._declare_prefixes(chunk, line)
            result = self._parse_chunk(chunk)
        if not isinstance(result, etree._Element):
            lines, size = LineCounter(chunk, line), len(chunk)
            runs = (
                self._repair_run(chunk[start:stop], lines.get_line(start), is_truncated and stop == size)
                for start, stop in split_chunks(chunk, 0, size, size if self._root.is_feed else _TAG_REPAIR_BYTES)
            )
            result = self._parse_chunk(b"".join(runs))
        if isinstance(result, etree.XMLSyntaxError):
            self._log_unrepairable(result, line)
            return None
        return result

    def _repair_run(self, run: bytes, line: int, is_truncated: bool) -> bytes:
        """Tag repair is slow, so it is applied only to the few entries around each error."""
        error = self._parse_chunk(run)
        if not isinstance(error, etree.XMLSyntaxError):
            return run
        problem_count = len(self._log)
        run = repair_tags(run, line, self._log, is_feed=self._root.is_feed, is_truncated=is_truncated)
        run = repair_characters(run, line, self._log)
        self._declare_prefixes(run, line)
        if len(self._log) == problem_count and not is_truncated:
            log_malformed(self._log, "malformed markup was repaired", line - 1 + (error.lineno or 1))
        if isinstance(error := self._parse_chunk(run), etree.XMLSyntaxError):
            self._log_unrepairable(error, line)
            return keep_newlines(run)
        return run

    def _log_unrepairable(self, error: etree.XMLSyntaxError, line: int) -> None:
        reason = f"XML that cannot be repaired ({error.msg.partition(', line')[0]}); the entries near it are missing"
        log_malformed(self._log, reason, line - 1 + (error.lineno or 1), lost=True)

    def _declare_prefixes(self, chunk: bytes, line: int) -> None:
        for prefix in self._bindings.declare_missing_prefixes(chunk):
            if (position := chunk.find(b"<%b:" % prefix)) >= 0:
                reason = f"the prefix {prefix.decode()}: is not declared"
                log_malformed(self._log, reason, line + chunk.count(b"\n", 0, position))
