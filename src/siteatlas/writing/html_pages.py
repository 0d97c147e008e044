"""List the indexable pages of a build directory."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from siteatlas.core.text import format_count
from siteatlas.model.sources import find_file
from siteatlas.parsing.html_page import HtmlPage
from siteatlas.parsing.robots_policy import RobotsPolicy

_HTML_SUFFIX = re.compile(r"(?i)\.html?$")
_INDEX_FILE = re.compile(r"(?<=/)index\.html?$")
_ERROR_PAGE = re.compile(
    r"(?i)(?:[a-z]{2}(?:-\w+)?/)?(?:404|500)(?:/index)?\.html?|(?:200|50x)\.html|_not-found(?:/index)?\.html"
)
_VERIFICATION_PAGE = re.compile(r"(?:google|yandex_)[0-9a-f]{16}\.html")


def list_html_pages(directory: Path, root_url: str) -> tuple[list[str], list[str]]:
    """Return the URLs in a fixed order, and notes on the omitted files. File times are build times, and are unused."""
    robots_file = find_file(directory, ["robots.txt"]) if root_url.count("/") == 3 else None  # Only valid at the root.
    robots = RobotsPolicy(robots_file.read_bytes() if robots_file else b"")
    urls, omitted = [], defaultdict[str, list[str]](list)
    for name in sorted(_iter_html_files(directory), key=lambda name: (_INDEX_FILE.sub("", f"/{name}"), name)):
        url, reason = _classify_page(directory, name, root_url)
        if not reason and not robots.is_allowed(url, "googlebot"):
            url, reason = "", "that robots.txt disallows"
        if reason:
            omitted[reason].append(f"{name}{url and f', which names {url}'}")
        else:
            urls.append(url)
    return urls, [
        f"left out {format_count(len(names), 'page')} {reason}: {names[0]}{', …' * (len(names) > 1)}"
        for reason, names in omitted.items()
    ]


def _iter_html_files(directory: Path) -> Iterator[str]:
    def raise_error(error: OSError) -> None:
        raise error  # By default, the pages of a directory that cannot be listed are silently omitted.

    for parent, subdirectories, files in directory.walk(on_error=raise_error):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".") and name != "node_modules"]
        segments = parent.relative_to(directory).parts
        yield from ("/".join((*segments, name)) for name in files if _HTML_SUFFIX.search(name) and name[0] != ".")


def _classify_page(directory: Path, name: str, root_url: str) -> tuple[str, str]:
    """Return the page's URL and "", or else the URL that it refers to and the reason to omit it."""
    path = directory / name
    if _ERROR_PAGE.fullmatch(name) or _VERIFICATION_PAGE.fullmatch(name):
        return "", "for errors or site verification"
    if not path.is_file() or (path.is_symlink() and not find_file(directory, [name])):
        return "", "linked from outside the directory"
    url = _INDEX_FILE.sub("", root_url + quote(os.fsencode(name), safe="/!$&'()*+,;=:@"))
    page = HtmlPage(path.read_bytes(), url)
    if "noindex" in page.get_robots_directives():
        return "", "marked noindex"
    if refresh := page.refresh:
        return refresh.url, "with a redirect"
    candidates = page.canonical_urls or (url,)
    own_urls = [candidate for candidate in candidates if _strip_html_suffix(candidate) == _strip_html_suffix(url)]
    return (own_urls[0], "") if own_urls else (candidates[0], "with another canonical URL")


def _strip_html_suffix(url: str) -> str:
    """A static host serves `about.html` as `/about` or `/about/` too. The page's canonical link says which."""
    return _HTML_SUFFIX.sub("", _INDEX_FILE.sub("", unquote(url))).removesuffix("/")
