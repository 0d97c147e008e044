"""Move detection with page tables."""

import random

import polars as pl
import pytest

from siteatlas.comparison.moves import content, find_moves
from tests.support.documents import SITE

SYLLABLES = [consonant + vowel for consonant in "bdgklmnprt" for vowel in "aio"]


def generate_text(seed, word_count=80):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(SYLLABLES, k=3)) for _ in range(word_count))


def describe_page(seed, **columns):
    return {"title": generate_text(f"title {seed}", 3), "text": generate_text(seed), "status": 200} | columns


def find_page_moves(before, after, unlisted=None):
    """Return (target path, status, reason) by removed path. Each argument maps paths to page columns."""

    def build_pages(pages):
        return pl.DataFrame([{"url": SITE + path, **page} for path, page in pages.items()], infer_schema_length=None)

    def list_urls(paths):
        return pl.Series("loc", [SITE + path for path in sorted(paths)], pl.String)

    removed, added = (list_urls(paths).to_frame() for paths in (before.keys() - after, after.keys() - before))
    pages = {"old_pages": build_pages(before), "new_pages": build_pages(after | (unlisted or {}))}
    table = find_moves(removed, added, list_urls(before.keys() & after), **pages).table
    rows = table.select(pl.col("from", "to").str.strip_prefix(SITE), "status", "reason").rows()
    return {path: tuple(result) for path, *result in rows}


@pytest.mark.parametrize("page_count", [1, 200])
def test_content_identifies_pages_with_unrelated_urls(page_count):
    before = {f"/node/{1000 + index}": describe_page(index) for index in range(page_count + 1)}
    after = {f"/p/{5000 - index}": describe_page(index) for index in range(page_count)} | {"/new": describe_page("new")}
    moves = find_page_moves(before, after)
    assert moves.pop(f"/node/{1000 + page_count}")[:2] == (None, "none")
    assert [move[:2] for move in moves.values()] == [(f"/p/{5000 - index}", "sure") for index in range(page_count)]
    assert "the same content" in moves["/node/1000"][2]


def test_batching_does_not_change_the_result(monkeypatch):
    before, after = ({f"/{name}{index * 7919}": describe_page(index) for index in range(30)} for name in "ab")
    expected = find_page_moves(before, after)
    monkeypatch.setattr(content, "_JOINED_BATCH_ROWS", 500)
    monkeypatch.setattr(content, "_TOKENIZED_BATCH_CHARACTERS", 30_000)
    assert find_page_moves(before, after) == expected


def test_text_that_the_whole_site_shares_is_discounted():
    def describe_templated_page(seed):
        return {"title": "Acme Shop", "text": f"{generate_text('header', 200)} {generate_text(seed, 15)}"}

    kept = {f"/kept-{name}": describe_templated_page(name) for name in "abc"}
    before = kept | {"/one": describe_templated_page(1), "/two": describe_templated_page(2)}
    after = kept | {"/alpha": describe_templated_page(1), "/beta": describe_templated_page(3)}
    moves = find_page_moves(before, after)
    assert (moves["/one"][:2], moves["/two"][:2]) == (("/alpha", "sure"), (None, "none"))


@pytest.mark.parametrize("existed", [False, True])
def test_several_pages_merge_into_one(existed):
    others = {f"/other-{name}": describe_page(name) for name in "abc"}
    before = others | {"/shipping": describe_page(1), "/returns": describe_page(2)}
    before |= {"/help": describe_page(3)} if existed else {}
    merged = describe_page(3, text=" ".join(map(generate_text, (3, 1, 2))))
    moves = find_page_moves(before, others | {"/help": merged})
    assert [move[0] for move in moves.values()] == ["/help", "/help"]
    assert "contains the page's text" in moves["/returns"][2]


def test_page_merges_into_the_end_of_a_long_page():
    kept = {f"/guide-{name}": describe_page(name, text=generate_text(name, 2_000)) for name in "abcdef"}
    merged = kept["/guide-c"] | {"text": f"{kept['/guide-c']['text']} {generate_text(1)}"}
    moves = find_page_moves(kept | {"/shipping": describe_page(1)}, kept | {"/guide-c": merged})
    assert moves["/shipping"][:2] == ("/guide-c", "sure")


def test_edited_text_identifies_a_page_with_a_new_id():
    def edit_page(index):
        words = generate_text(index).split()
        words[::5] = generate_text(f"edit {index}", len(words[::5])).split()
        return describe_page(index, text=" ".join(words))

    before = {f"/node/{100 + index}": describe_page(index) for index in range(20)}
    moves = find_page_moves(before, {f"/kb/{900 - index}": edit_page(index) for index in range(20)})
    assert [move[:2] for move in moves.values()] == [(f"/kb/{900 - index}", "sure") for index in range(20)]


def test_content_overrules_ids_that_were_reassigned():
    before = {f"/node/{1000 + index}": describe_page(index) for index in range(30)}
    targets = [f"/article/{1000 + (index + 7) % 30}" for index in range(30)]
    after = {path: describe_page(index) for index, path in enumerate(targets)} | {targets[0]: describe_page("new")}
    deleted, *moves = find_page_moves(before, after).values()
    assert deleted[1] != "sure"
    assert [move[:2] for move in moves] == [(path, "sure") for path in targets[1:]]


@pytest.mark.parametrize(("page_count", "text_budget"), [(12, content._TEXT_BUDGET), (250, 0)])
def test_long_templates_that_differ_between_the_sides_are_ignored(monkeypatch, page_count, text_budget):
    def build_site(name):
        menu = generate_text(f"menu {name}", 700)
        return {f"/{name}/{name}{index}": {"text": f"{menu} {generate_text(index, 30)}"} for index in range(page_count)}

    monkeypatch.setattr(content, "_TEXT_BUDGET", text_budget)
    after = dict(zip(reversed(build_site("b")), build_site("b").values(), strict=True))
    moves = find_page_moves(build_site("a"), after)
    assert sorted(move[:2] for move in moves.values()) == sorted((path, "sure") for path in after)
    assert moves["/a/a0"][0] == f"/b/b{page_count - 1}"


def test_title_alone_and_text_without_spaces_are_evidence():
    before = {"/a": {"title": "Brewing green tea"}, "/b": {"text": "緑茶の美味しい淹れ方と温度について説明します"}}
    after = {"/x": {"text": "緑茶の美味しい淹れ方と温度を説明します"}, "/y": {"title": "Brewing green tea"}}
    assert [move[0] for move in find_page_moves(before, after).values()] == ["/y", "/x"]


def test_other_variant_of_a_discontinued_product_is_not_sure():
    after = {f"/shop/{name}": describe_page(name) for name in ("cup", "pot", "tray")}
    after["/shop/steel-kettle-blue"] = describe_page(1, title="Steel kettle, blue")
    moves = find_page_moves(after | {"/shop/steel-kettle-red": describe_page(1, title="Steel kettle, red")}, after)
    assert moves["/shop/steel-kettle-red"][:2] == ("/shop/steel-kettle-blue", "review")


def test_similar_product_with_another_number_is_not_a_move():
    before = {"/kettle-101": describe_page(1, title="Kettle 101 red"), "/a": describe_page("a")}
    after = {"/kettle-102": describe_page(1, title="Kettle 102 blue"), "/a": describe_page("a")}
    assert find_page_moves(before, after)["/kettle-101"][0] is None


@pytest.mark.parametrize(
    ("served", "expected"),
    [
        ({"/old": {"status": 200, "redirect_url": f"{SITE}/kept#part"}}, ("/kept", "sure")),
        ({"/old": {"status": 200, "canonical_url": f"{SITE}/kept"}}, ("/kept", "sure")),
        ({"/old": {"redirect_url": f"{SITE}/hop"}, "/hop": {"redirect_url": f"{SITE}/kept"}}, ("/kept", "sure")),
        ({"/old": {"status": 301, "redirect_url": "https://other.example/"}}, ("https://other.example/", "review")),
        ({"/old": {"status": 200, "canonical_url": f"{SITE}/old"}}, ("/new/old", "sure")),
        ({"/old": {"status": 404, "canonical_url": f"{SITE}/kept"}}, ("/new/old", "sure")),
        ({"/old": {"status": 302, "redirect_url": f"{SITE}/login"}}, ("/new/old", "sure")),
        ({"/old": {"redirect_url": f"{SITE}/dead"}, "/dead": {"status": 404}}, ("/new/old", "sure")),
        ({"/old": {"redirect_url": f"{SITE}/hop"}, "/hop": {"redirect_url": f"{SITE}/old"}}, ("/new/old", "sure")),
    ],
    ids=["stub", "canonical", "chain", "external", "self", "error page", "temporary", "dead end", "loop"],
)
def test_link_at_the_old_url_names_the_target(served, expected):
    before, after = ({path: describe_page(1), "/kept": describe_page(2)} for path in ("/old", "/new/old"))
    assert find_page_moves(before, after, served)["/old"][:2] == expected


def test_old_canonical_link_follows_the_move_of_its_target():
    before = {"/print": {"canonical_url": f"{SITE}/tea.html"}, "/tea.html": {}}
    assert find_page_moves(before, {"/tea/": {}})["/print"][:2] == ("/tea/", "sure")


def test_catch_all_redirect_to_the_home_page_is_not_sure():
    before = {path: {} for path in ("/", "/apples", "/bread", "/cheese.html")}
    moves = find_page_moves(
        before, {"/": {}, "/cheese/": {}}, {path: {"redirect_url": f"{SITE}/"} for path in list(before)[1:]}
    )
    assert [move[:2] for move in moves.values()] == [("/", "review"), ("/", "review"), ("/cheese/", "sure")]


@pytest.mark.parametrize(
    ("columns", "defect"),
    [
        ({"noindex": True}, "is noindex"),
        ({"soft_404": True}, "looks like an error page"),
        ({"status": 404}, "answers with status 404"),
        ({"status": 301, "redirect_url": f"{SITE}/elsewhere"}, "redirects"),
        ({"status": None, "error": "timed out"}, "could not be read"),
        ({"canonical_url": f"{SITE}/elsewhere"}, "has another canonical URL"),
    ],
)
def test_non_indexable_target_is_never_sure(columns, defect):
    target, status, reason = find_page_moves(
        {"/tag/tea.html": describe_page(1)}, {"/tag/tea/": describe_page(1, **columns)}
    )["/tag/tea.html"]
    assert (target, status) == ("/tag/tea/", "review")
    assert reason.endswith(f"but the target {defect}")
