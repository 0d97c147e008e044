"""Small restructurings, each with a known answer."""

import random

import polars as pl
import pytest

from siteatlas.comparison.moves import MovePattern, Moves, find_moves
from siteatlas.comparison.moves.candidates import MIN_CANDIDATES
from siteatlas.comparison.moves.finder import extract_features

SITE = "https://example.com"
NAMES = ["apples", "bread", "cheese", "dates", "eggs", "figs"]


def build_entries(paths, **columns):
    locs = [SITE + path if path.startswith("/") else path for path in paths]
    return pl.DataFrame({"loc": pl.Series(locs, dtype=pl.String), **columns})


def find_path_moves(removed, added, kept=None) -> Moves:
    return find_moves(
        build_entries(removed), build_entries(added), None if kept is None else build_entries(kept)["loc"]
    )


def list_targets(moves):
    return moves.table["to"].str.strip_prefix(SITE).to_list()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/about", "/about/"),
        ("/About.html", "/about"),
        ("/docs/index.php", "/docs/"),
        ("/caf%C3%A9_menu", "/cafe-menu"),
        ("/%D0%9C%D0%B8%D1%80", "/мир"),
        ("/item.php?id=7", "/item?id=7"),
        ("http://www.example.com/a", "/a"),
        ("http://example.com", "/"),
        ("guide/a", "/guide/a"),
        ("/p/48213-blue-kettle", "/shop/48213-stovetop-boiler"),
        ("/blog/2020/how-to-brew-tea", "/articles/how-to-brew-tea"),
    ],
)
def test_single_evident_move_is_sure(old, new):
    moves = find_path_moves([old], [new, "/careers"])
    assert (list_targets(moves), moves.table["status"].to_list()) == ([new], ["sure"])


@pytest.mark.parametrize(("old", "new"), [("/about", "/about-us"), ("/about", "/en/about"), ("/setup", "/docs/setup")])
def test_single_plausible_move_is_proposed(old, new):
    assert list_targets(find_path_moves([old], [new])) == [new]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/pricing", "/careers"),
        ("/pricing", "/"),
        ("/de/preise", "/de/"),
        ("/blog/tea", "/blog/bicycles"),
        ("/docs/guides/admin/backups", "/docs/guides/admin/themes"),
        ("/blog/how-to-brew-tea", "/blog/how-to-fix-bicycles"),
        ("/shop/blue-kettle-101", "/shop/blue-kettle-102"),
        ("/item?id=7", "/item?id=8"),
        ("/item/101/reviews", "/item/102/reviews"),
        ("/fr/guide/setup", "/de/guide/setup"),
    ],
)
def test_a_deleted_page_gets_no_target(old, new):
    assert find_path_moves([old], [new]).table.select("to", "status").row(0) == (None, "none")


def test_a_near_miss_is_explained_and_listed():
    row = find_path_moves(["/shop/blue-kettle-101"], ["/shop/blue-kettle-102"]).table.row(0, named=True)
    assert row["alternatives"] == [f"{SITE}/shop/blue-kettle-102"]
    assert row["reason"] == "the nearest added page has a different number"


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("/blog/{year}/{name}", "/articles/{name}", ("/blog/{year}/*", "/articles/*")),
        ("/blog/{name}", "/blog/{year}/05/{name}", ("/blog/*", "/blog/{year}/{month}/*")),
        ("/docs/3.2/{name}", "/docs/4.0/{name}", ("/docs/3.2/*", "/docs/4.0/*")),
        ("/{name}.html", "/{name}/", ("/*.html", "/*/")),
        ("/{name}", "/en/{name}", ("/*", "/en/*")),
        ("/es/{name}", "/en/{name}", ("/es/*", "/en/*")),
        ("/Shop/{name}", "/shop/{name}", ("/*", "/{* in lower case}")),
        ("/old/{name}/reviews", "/new/{name}/reviews", ("/old/*", "/new/*")),
        ("/{name}/2020/a", "/{name}/archive/2020/a", ("/{section}/*", "/{section}/archive/*")),
        ("/blog/{year}/{name}", "/blog/{name}", ("/blog/{year}/*", "/blog/*")),
        ("http://old.example/{name}", "/{name}", ("http://old.example/*", f"{SITE}/*")),
    ],
)
def test_rules_are_learnt(old, new, rule):
    before, after = ([form.format(name=name, year=2015 + n) for n, name in enumerate(NAMES)] for form in (old, new))
    moves = find_path_moves(before, after[::-1])
    assert list_targets(moves) == after
    assert moves.rules == [MovePattern(*rule, count=6)]
    assert moves.table.select("status", "rule").unique().rows() == [("sure", " → ".join(rule))]


def test_a_section_page_follows_its_contents():
    moves = find_path_moves(
        ["/blog/", *(f"/blog/{n}" for n in NAMES)], ["/articles/", *(f"/articles/{n}" for n in NAMES)]
    )
    assert list_targets(moves)[0] == "/articles/"


def test_locales_are_preserved_and_a_dropped_one_gets_no_target():
    before = [f"/{locale}/docs/{name}" for locale in ("en", "de", "fr") for name in NAMES]
    after = [f"/{locale}/guide/{name}" for locale in ("en", "de") for name in NAMES]
    moves = find_path_moves(before, after)
    assert list_targets(moves) == after + [None] * 6
    assert moves.rules == [MovePattern("/{locale}/docs/*", "/{locale}/guide/*", 12)]


def test_equal_candidates_are_not_sure():
    assert find_path_moves(["/setup"], ["/linux/setup", "/macos/setup"]).table["status"][0] != "sure"


def test_the_same_host_wins_a_tie():
    assert list_targets(find_path_moves(["/a.html"], ["https://other.example/a", "/a"])) == ["/a"]


def test_a_page_merges_only_into_another_spelling_of_itself():
    assert list_targets(find_path_moves(["/a/", "/old/b", "/c"], [], kept=["/", "/a", "/b"])) == ["/a", None, None]


def test_a_bare_id_is_offered_the_target_of_its_alias():
    row = find_path_moves(["/node/686", "/data/686/water-maps"], ["/maps/water-maps"]).table.row(0, named=True)
    assert (row["to"], row["alternatives"]) == (None, [f"{SITE}/maps/water-maps"])


@pytest.mark.parametrize(("column", "field"), [("images", "loc"), ("videos", "content_loc"), ("news", "title")])
def test_shared_media_identifies_a_page_unless_it_is_everywhere(column, field):
    removed = build_entries(["/one", "/two"], **{column: [[{field: "own"}, {field: "logo"}], [{field: "logo"}]]})
    added = build_entries(["/alpha", "/beta"], **{column: [[{field: "logo"}], [{field: "own"}, {field: "logo"}]]})
    assert list_targets(find_moves(removed, added)) == ["/beta", None]


def test_a_translation_follows_its_hreflang_partner():
    def build_site(english, german):
        links = [{"hreflang": "en", "href": SITE + english}, {"hreflang": "de", "href": SITE + german}]
        return build_entries([english, german], alternates=[links, links])

    moves = find_moves(build_site("/en/jobs.html", "/de/stellen"), build_site("/en/jobs", "/de/karriere"))
    assert list_targets(moves) == ["/en/jobs", "/de/karriere"]
    assert "hreflang" in moves.table["reason"][1]


MALFORMED_URLS = [
    "",
    "None",
    "?",
    "#",
    "//",
    "/%",
    "/%ff%C3",
    "mailto:a@b",
    "/日本語",
    "/" + "a/" * 300,
    "http://[",
    "/-",
]


@pytest.mark.parametrize(
    ("removed", "added"),
    [([], []), ([], ["/a"]), (["/a"], []), (MALFORMED_URLS, ["/x"]), (MALFORMED_URLS[::2], MALFORMED_URLS[1::2])],
)
def test_empty_and_malformed_input_gives_the_same_columns(removed, added):
    table = find_moves(build_entries(removed, images=[[]] * len(removed)), build_entries(added)).table
    assert table["from"].to_list() == build_entries(removed)["loc"].to_list()
    assert table.schema == {
        "from": pl.String,
        "to": pl.String,
        "status": pl.String,
        "confidence": pl.Float64,
        "reason": pl.String,
        "alternatives": pl.List(pl.String),
        "rule": pl.String,
    }


def test_small_vocabulary_gives_linear_pairs_and_a_deterministic_result():
    rng = random.Random(1)
    before, after = (
        build_entries(
            [f"/{rng.choice(NAMES)}/{'-'.join(rng.choices(NAMES, k=4))}-{n}" for n in range(start, start + 12_000)]
        )
        for start in (10_000, 16_000)
    )
    after = after.join(before, on="loc", how="anti", maintain_order="left")
    assert extract_features(before, after).pairs.height <= (MIN_CANDIDATES + 1) * before.height
    table = find_moves(before, after).table
    assert table["to"].head(6_000).null_count() == 6_000
    assert table.equals(find_moves(before, after).table)
