"""Generate a static site of interlinked HTML pages, and the results that a correct crawl must give."""

import random
from collections import deque
from pathlib import Path
from typing import NamedTuple

from bench.sites import DECLARATION, SECTIONS, SITEMAP_NS, WORDS

_BRANCHING_FACTOR = 12
_MENU_SIZE = 40


class ExpectedCrawl(NamedTuple):
    """URL paths by category, and the link depth of each reachable page."""

    orphans: set[str]
    unlisted: set[str]
    noindex: set[str]
    broken: set[str]
    depths: dict[str, int]


def write_linked_site(root: Path, page_count: int, seed: int, origin: str) -> ExpectedCrawl:
    """Write pages of about 24 KB to the document root `root`. One percent of them is in each category."""
    rng = random.Random(seed)
    paths = ["/", *(f"/docs/{rng.choice(SECTIONS)}/{rng.choice(WORDS)}-{n}/" for n in range(1, page_count))]
    category_size = max(page_count // 100, 1)
    special = rng.sample(paths[page_count // 2 :], 3 * category_size)
    orphans, unlisted, noindex = (set(special[index::3]) for index in range(3))
    linkable = [path for path in paths if path not in orphans]
    menu = linkable[:_MENU_SIZE]
    navigation = _render_links(rng, origin, menu)
    broken = [f"/docs/missing-{n}/" for n in range(category_size)]
    links = {path: rng.sample(linkable, min(8, len(linkable))) for path in paths}
    for index, path in enumerate(linkable[1:]):
        links[linkable[index // _BRANCHING_FACTOR]].append(path)
    for path in broken:
        links[rng.choice(linkable)].append(path)
    links["/"].append("/private/")
    for path in paths:
        (directory := root / path.strip("/")).mkdir(parents=True, exist_ok=True)
        (directory / "index.html").write_text(_render_page(rng, origin, path, navigation, links[path], path in noindex))
    omitted = unlisted | noindex
    entries = "".join(f"<url><loc>{origin}{path}</loc></url>\n" for path in paths if path not in omitted)
    (root / "sitemap.xml").write_text(f"{DECLARATION}<urlset {SITEMAP_NS}>\n{entries}</urlset>\n")
    (root / "robots.txt").write_text(f"User-agent: *\nDisallow: /private/\nSitemap: {origin}/sitemap.xml\n")
    depths = _compute_depths({path: menu + targets for path, targets in links.items()})
    return ExpectedCrawl(orphans, unlisted, noindex, set(broken), {path: depths[path] for path in linkable})


def _render_sentence(rng: random.Random, word_count: int) -> str:
    return " ".join(rng.choices(WORDS, k=word_count)).capitalize()


def _render_links(rng: random.Random, origin: str, paths: list[str]) -> str:
    """Mix the forms that real pages have: root-relative, absolute, and with a fragment."""
    hrefs = (rng.choices((path, origin + path, f"{path}#top"), (8, 3, 1))[0] for path in paths)
    return "".join(f'<li><a class="link" href="{href}">{_render_sentence(rng, 3)}</a></li>' for href in hrefs)


def _render_page(rng: random.Random, origin: str, path: str, navigation: str, links: list[str], noindex: bool) -> str:
    def render_paragraph() -> str:
        return f'<p class="text">{_render_sentence(rng, 45)}, <em>{_render_sentence(rng, 5)}</em>.</p>'

    title = f"{_render_sentence(rng, 4)} {path.strip('/').rpartition('-')[2]}"
    sections = "".join(
        f"<section><h2>{_render_sentence(rng, 4)}</h2>{''.join(render_paragraph() for _ in range(6))}</section>"
        for _ in range(8)
    )
    related = _render_links(rng, origin, links)
    robots = '<meta name="robots" content="noindex">' if noindex else ""
    return (
        f'<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>{title}</title>{robots}'
        f'<meta name="description" content="{_render_sentence(rng, 18)}"><link rel="canonical" href="{origin}{path}">'
        """<script>window.settings = {"template": "<a href='/not-a-link/'>"}</script></head><body>"""
        f"<header><nav><ul>{navigation}</ul></nav></header><main><article><h1>{title}</h1>{sections}</article></main>"
        f"<aside><ul>{related}</ul></aside><footer><p>Footer boilerplate</p></footer></body></html>"
    )


def _compute_depths(links: dict[str, list[str]]) -> dict[str, int]:
    depths, queue = {"/": 0}, deque(["/"])
    while queue:
        for target in links.get(source := queue.popleft(), ()):
            if target not in depths:
                depths[target] = depths[source] + 1
                queue.append(target)
    return depths
