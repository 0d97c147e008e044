"""Sites whose every name changed, so that no exact match shows that they were restructured."""

import random

import polars as pl
import pytest

from siteatlas.comparison.moves import find_moves

SITE = "https://example.com"
CYRILLIC = str.maketrans("bdgklmnprtaio", "бдгклмнпртаио")


def generate_names(count, length, vocabulary=20_000, seed=1):
    rng = random.Random(1)
    words = ["".join(rng.choice("bdgklmnprt") + rng.choice("aio") for _ in range(4)) for _ in range(vocabulary)]
    rng.seed(seed)
    return [rng.sample(words, length) for _ in range(count)]


def compute_move_table(removed, added):
    table = find_moves(*(pl.DataFrame({"loc": [SITE + path for path in side]}) for side in (removed, added))).table
    return table.with_columns(pl.col("to").str.strip_prefix(SITE))


def join_words(words):
    return "-".join(words)


@pytest.mark.parametrize("count", [30, 3_000])
@pytest.mark.parametrize("directory", ["blog", "articles"])
def test_four_of_five_rare_words_are_enough(count, directory):
    pages = generate_names(count, 6)
    after = [f"/{directory}/{join_words(words[1:])}" for words in pages]
    table = compute_move_table([f"/blog/{join_words(words[:5])}" for words in pages], after)
    assert table["to"].to_list() == after
    assert (table["status"] == "sure").mean() > 0.95


def test_one_significant_pair_is_found_among_unrelated_pages():
    before, after = ([f"/blog/{join_words(words)}" for words in generate_names(1_000, 5, seed=seed)] for seed in (2, 3))
    after[0] = before[0].rsplit("-", 1)[0] + "-revised"
    assert compute_move_table(before, after)["to"].to_list() == [after[0]] + [None] * 999


@pytest.mark.parametrize("vocabulary", [30, 400, 20_000])
def test_unrelated_pages_get_no_target(vocabulary):
    before, after = (
        {f"/blog/{join_words(words)}" for words in generate_names(2_000, 5, vocabulary, seed)} for seed in (2, 3)
    )
    assert compute_move_table(sorted(before - after), sorted(after - before))["to"].drop_nulls().to_list() == []


@pytest.mark.parametrize("form", ["/p/{name}-{id}", "/p/{id}/{name}", "/p/{name}/{id}", "/p/{name}-p{id}"])
def test_the_same_name_with_another_id_gets_no_target(form):
    pages = list(enumerate(map(join_words, generate_names(100, 5))))
    before, after = ([form.format(name=name, id=start + n) for n, name in pages] for start in (10_000, 20_000))
    assert compute_move_table(before, after)["to"].null_count() == 100


def test_id_in_another_segment_must_still_be_equal():
    assert compute_move_table(["/p/10234/blue-kettle"], ["/shop/blue-kettle-99887"])["to"].to_list() == [None]


RESTRUCTURINGS = {
    "camel case": (lambda w, n: f"/Pages/The{''.join(map(str.title, w))}.aspx", lambda w, n: f"/a/{join_words(w)}"),
    "plus": (lambda w, n: f"/a/{'+'.join(w)}", lambda w, n: f"/a/{join_words(w)}"),
    "id added": (lambda w, n: f"/a/{join_words(w)}", lambda w, n: f"/b/{join_words(w)}-{10_000 + n}"),
    "hash dropped": (lambda w, n: f"/{join_words(w)}-3fa9c{n:03x}", lambda w, n: f"/b/{join_words(w)}"),
    "last segment dropped": (lambda w, n: f"/a/{join_words(w)}/{10_000 + n}", lambda w, n: f"/b/{join_words(w)}"),
    "short id to name": (lambda w, n: f"/item.php?id={n}", lambda w, n: f"/b/{join_words(w)}-{n}"),
    "id loses its prefix": (lambda w, n: f"/a/item-p{10_000 + n}", lambda w, n: f"/b/{join_words(w)}-{10_000 + n}"),
    "query to path": (lambda w, n: f"/index.php?title={'_'.join(w)}", lambda w, n: f"/wiki/{join_words(w)}"),
    "stop words": (lambda w, n: f"/a/the-{'-of-'.join(w)}", lambda w, n: f"/b/{join_words(w)}"),
    "plural": (lambda w, n: f"/a/{join_words(w)}-category", lambda w, n: f"/b/{join_words(w)}-categories"),
    "umlauts": (lambda w, n: f"/a/größe-{join_words(w)}", lambda w, n: f"/b/groesse-{join_words(w)}"),
    "Cyrillic": (lambda w, n: f"/a/{join_words(w).translate(CYRILLIC)}", lambda w, n: f"/a/{join_words(w)}"),
    "date dropped": (lambda w, n: f"/a/2020-05-{n % 28 + 1:02}-{join_words(w)}", lambda w, n: f"/b/{join_words(w)}"),
    "date to id": (lambda w, n: f"/2020/05/{join_words(w)}", lambda w, n: f"/b/{10_000 + n}/{join_words(w)}"),
    "locale added too": (lambda w, n: f"/a/{join_words(w)}-{10_000 + n}", lambda w, n: f"/en/b/{join_words(w)}"),
}


@pytest.mark.parametrize(("old", "new"), RESTRUCTURINGS.values(), ids=RESTRUCTURINGS)
def test_a_change_to_every_name_is_followed(old, new):
    pages = list(enumerate(generate_names(60, 2)))
    before, after = [old(w, n) for n, w in pages[:50]], [new(w, n) for n, w in pages[10:]]
    table = compute_move_table(before, after)
    assert table["to"].to_list() == [None] * 10 + after[:40]
    assert table["status"].to_list() == ["none"] * 10 + ["sure"] * 40


CHARACTER_PATTERNS = {
    "slash dropped": ("/2020/{month}/{name}/", "/2020/{month}{name}/", "/{year}/{month}/* → /{year}/{n}*"),
    "slash added": ("/2020/{month}{name}/", "/2020/{month}/{name}/", None),
    "slash dropped and directory changed": ("/blog/2020/{month}/{name}/", "/posts/{month}{name}/", None),
    "slashes to hyphens": ("/2020/{month}/{name}/", "/2020-{month}-{name}/", None),
    "suffix added": ("/a/{name}", "/a/{name}-guide", "/* → /*-guide"),
    "suffix without a separator": ("/a/{name}", "/b/{name}html", "/a/* → /b/*html"),
    "prefix replaced": ("/a/product-{name}", "/a/item-{name}", "/product-* → /item-*"),
    "infix replaced": ("/a/{name}-vs-tea", "/a/{name}-versus-tea", "/*-vs-* → /*-versus-*"),
    "year replaced": ("/a/best-{name}-2025", "/a/best-{name}-2026", "/*-2025 → /*-2026"),
    "both ends": ("/a/{name}", "/b/buy-{name}-online", "/a/* → /b/buy-*-online"),
}


@pytest.mark.parametrize("word_count", [1, 3])
@pytest.mark.parametrize(("old", "new", "rule"), CHARACTER_PATTERNS.values(), ids=CHARACTER_PATTERNS)
def test_character_level_pattern_is_learned(old, new, rule, word_count):
    pages = [
        {"name": join_words(words), "month": f"{index % 12 + 1:02}"}
        for index, words in enumerate(generate_names(60, word_count, seed=2))
    ]
    before, after = [old.format(**page) for page in pages[:50]], [new.format(**page) for page in pages[10:]]
    table = compute_move_table(before, after)
    assert table["to"].to_list() == [None] * 10 + after[:40]
    assert table["status"].to_list() == ["none"] * 10 + ["sure"] * 40
    assert rule is None or set(table["rule"][10:]) == {rule}


def test_separators_between_digits_need_a_site_wide_pattern():
    assert compute_move_table(["/item/1/23"], ["/item/12/3"])["to"].to_list() == [None]
    names = [f"{index}-tips" for index in range(10, 20)]
    after = [f"/2020/05{name}" for name in names]
    assert compute_move_table([f"/2020/05/{name}" for name in names], after)["to"].to_list() == after


def test_appended_digit_is_not_a_pattern():
    before, after = [f"/item-{n}" for n in range(1, 30)], [f"/item-{n}" for n in range(100, 300)]
    assert compute_move_table(before, after)["to"].null_count() == len(before)


def test_long_urls_are_matched_and_their_middles_are_significant():
    pages = [join_words(words) for words in generate_names(20, 600)]
    after = [f"/b/{page}-v" for page in pages]
    assert compute_move_table([f"/a/{page}" for page in pages], after)["to"].to_list() == after
    padding = "-".join(["kettle"] * 300)
    assert compute_move_table([f"/a/{padding}-1-{padding}"], [f"/a/{padding}-2-{padding}"])["status"][0] != "sure"
