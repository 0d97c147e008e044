"""Parse one document outside any scan."""

from siteatlas.core.errors import Code, Problem, ProblemLog, SitemapError
from siteatlas.core.options import Options
from siteatlas.core.problem_kinds import ProblemKind
from siteatlas.model.scan import Document
from siteatlas.model.sources import encode_document
from siteatlas.parsing.compression import decompress_gzip
from siteatlas.parsing.document import read_document
from siteatlas.parsing.frames import build_frame, find_suspect_locs, get_line_numbers
from siteatlas.parsing.locs import validate_loc


def parse_document(data: bytes | str, options: Options) -> Document:
    """Return the entries of `data`, with every `loc` as written."""
    source = decompress_gzip(encode_document(data), options)
    columns = options.filters.selected_columns
    result = read_document(source, columns, options)
    frame = build_frame([result.rows], dict.fromkeys(("loc", *columns)))
    is_suspect, log = find_suspect_locs(frame["loc"]), ProblemLog()
    if is_suspect.any():
        lines = get_line_numbers(result.rows).filter(is_suspect)
        for loc, line in zip(frame["loc"].filter(is_suspect), lines, strict=True):
            validate_loc(loc, line, None, log)
    problems = [*result.problems, *log.list_problems()]
    if source.damage:
        problems.append(Problem(Code.NOT_A_SITEMAP, source.damage, lost=True, kind=ProblemKind.GZIP_INVALID))
    if options.source.strict and problems:
        raise SitemapError.from_problems(problems[0], problems)
    return Document(result.kind, frame.drop_nulls("loc").select(columns), tuple(problems))
