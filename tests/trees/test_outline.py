import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import siteatlas
from siteatlas.trees.api import build_tree
from siteatlas.trees.layout import MAX_DEPTH
from siteatlas.trees.viewer.outline import Outline, OutlineFilter
from siteatlas.trees.viewer.window import TreeState

PATH_LISTS = st.lists(st.lists(st.sampled_from("abc"), max_size=3).map("/".join), min_size=1, max_size=12)


def list_rows(outline, filter=None, depth=99, toggled=(), offset=0, limit=1000):
    return TreeState(outline, "path", filter or OutlineFilter(), depth, frozenset(toggled)).get_window(offset, limit)[
        "rows"
    ]


@settings(max_examples=20)
@given(PATH_LISTS, st.sampled_from(["", "a", "b/ C"]), st.data())
def test_any_window_is_a_slice_of_the_whole_tree(paths, q, data):
    urls = [f"https://site{len(path) % 2}.test/{path}" for path in paths]
    outline = Outline(siteatlas.scan(urls))
    rows = list_rows(outline, OutlineFilter(q))
    expected = [url for url in urls if all(word in url for word in q.lower().split())]
    assert [row["index"] for row in rows] == list(range(len(rows)))
    assert sorted(row["url"] for row in rows if row["type"] == "page") == sorted(expected)
    for folder in (row for row in rows if row["type"] == "folder"):
        children = [row for row in rows if row["parentIndex"] == folder["index"]]
        assert [(row["position"], row["siblings"]) for row in children] == [
            (index + 1, folder["children"]) for index in range(folder["children"])
        ]
        assert folder["count"] == sum(row.get("count", 1) for row in children)
    offset, limit = data.draw(st.integers(0, len(rows))), data.draw(st.integers(0, 5))
    assert list_rows(outline, OutlineFilter(q), offset=offset, limit=limit) == rows[offset : offset + limit]


def test_closing_a_folder_hides_only_what_is_below_it():
    outline = Outline(siteatlas.scan([f"https://x.test/{path}" for path in ("a/b/1", "a/2", "c/3")]))
    a = next(row["id"] for row in list_rows(outline) if row.get("name") == "a/")
    assert [row["url"][14:] for row in list_rows(outline, toggled=[a])] == ["/", "/a/", "/c/", "/c/3"]


def test_a_folder_keeps_its_id_as_the_scan_grows():
    few, many = (Outline(siteatlas.scan([f"https://x.test/{name}/1" for name in names])) for names in ("m", "amz"))
    ids = [{row["url"]: row["id"] for row in list_rows(outline) if "id" in row} for outline in (few, many)]
    assert ids[0].items() < ids[1].items()


def test_search_is_literal_and_finds_encoded_text():
    outline = Outline(siteatlas.scan(["https://x.test/caf%c3%a9", "https://x.test/CAFÉ", "https://x.test/a(b)*"]))
    assert [outline.list_entries(OutlineFilter(q), 0, 9)["total"] for q in ("café", "(b)*", ".*")] == [2, 1, 0]


@pytest.mark.parametrize("query", ["CAFÉ", "café", "caf%c3%a9", "CAF%C3%89", "cafe\u0301"])
def test_search_ignores_case_encoding_and_normalization_form(query):
    names = ("caf%C3%A9", "CAF%c3%89", "Café", "cafe%CC%81", "cafe")
    outline = Outline(siteatlas.scan([f"https://x.test/{name}" for name in names]))
    assert outline.get_mask(OutlineFilter(query)).to_list() == [True, True, True, True, False]


@settings(max_examples=20)
@given(PATH_LISTS)
def test_folder_filter_selects_the_pages_that_the_folder_counts(paths):
    outline = Outline(siteatlas.scan([f"https://x.test/{path}" for path in paths]))
    for folder in outline.get_folders("path").to_dicts():
        assert outline.get_mask(OutlineFilter(folder=folder["url"])).sum() == folder["count"]
        assert outline.get_mask(OutlineFilter(folder=folder["url"], part="own")).sum() == folder["own"]


@settings(max_examples=10)
@given(PATH_LISTS)
def test_every_visible_page_can_be_located(paths):
    state = TreeState(Outline(siteatlas.scan([f"https://x.test/{path}" for path in paths])), "path", depth=2)
    for row in state.get_window(0, 100)["rows"]:
        assert row["type"] == "folder" or state.locate_page(row["url"], row["entry"]) == row["index"]
    assert state.locate_page("https://x.test/unlisted") is None


def test_paths_below_the_maximum_depth_are_counted_in_their_ancestor():
    urls = [f"https://x.test/{'a/' * 100}{name}" for name in ("b/1", "c/2")]
    folders = Outline(siteatlas.scan(urls)).get_folders("path")
    assert (folders.height, folders["own"][-1], set(folders["count"])) == (MAX_DEPTH + 1, 2, {2})


def test_depth_is_reduced_to_bound_the_number_of_folders():
    outline = Outline(siteatlas.scan([f"https://x.test/{'a/' * 64}{n}" for n in range(50_000)]))
    folders = outline.get_folders("path")
    assert (folders["depth"].max(), folders["own"][-1]) == (26, 50_000)


def test_sections_start_at_the_first_branch_and_total_the_rest():
    outline = Outline(siteatlas.scan([f"https://x.test/docs/{n}/page" for n in (*range(70), 5)]))
    found = outline.list_sections(None)
    assert [step["name"] for step in found["trail"]] == ["https://x.test/", "docs/"]
    assert (found["sections"][0]["name"], found["rest"]) == ("5/", {"folders": 10, "count": 10})


def test_depth_limit_keeps_total_counts():
    scan = siteatlas.scan(["https://x.test/a/b/1", "https://x.test/a/c/2", "https://y.test/3"])
    root = build_tree(scan, "path", 1).root
    assert [(top.name, top.count, top.children) for top in root.children] == [
        ("https://x.test/", 2, []),
        ("https://y.test/", 1, []),
    ]
