import gzip

import pytest

from siteatlas import SitemapError
from siteatlas.batch.sites import group_by_host, parse_sites
from siteatlas.core.options import Options
from siteatlas.parsing.site_list import read_site_list
from tests.support.tables import build_parquet, build_workbook

SITES = ["a.example", "https://b.example/maps/s.xml", "münchen.example"]
A, B, C = SITES
LINES = "\n".join(SITES)


@pytest.mark.parametrize(
    "data",
    [
        LINES,
        LINES.replace("\n", "\r"),
        f"\ufeff{A} \r\n\r\n\t{B}\xa0\r\n{C}\r\n\x1a",
        f'# ours, and "theirs\n{A}  # the shop, mostly\n#old.example\n{B}\n{C}',
        LINES.encode("utf-16"),
        LINES.encode("cp1252"),
        gzip.compress(LINES.encode()),
        f'"Domain"\n"{A}"\n"{B}"\n"{C}"',
        f"1,{A}\n2,{B}\n3,{C}",
        f"```csv\nrank,site\n#N/A,{A}\n#REF!,{B}\n3,{C}\n```",
        f"{A},\n{B},\n{C}",
        f"{A},Acme\n{B},Beta\n{C},Gamma",
        f"#,Domain\n1,{A}\n2,{B}\n3,{C}",
        f'sep=;\nOur rivals;;\n\nFirma;Webseite;Mail\n"A; Ltd";{A};x@a.example\nB;{B};y@b.example\n;;\nC;{C};',
        f"name\twebsite\tscore\nA.com\t{A}\t1.5\nB.com\t{B}\t2.5\nC.com\t{C}\t3.5",
        build_workbook(About=[["Exported on Monday"]], Sites=[["Rivals"], ["Rank", "Website"], [1, A], [2, B], [3, C]]),
        build_parquet({"rank": [1, 2, 3], "name": ["x", "y", "z"], "host": SITES}),
    ],
)
def test_every_way_of_saving_a_list_gives_the_same_sites(data):
    assert read_site_list(data.encode() if isinstance(data, str) else data, Options()) == SITES


@pytest.mark.parametrize(
    "lines",
    [
        ["https://a.example/s.xml?ids=1,2", "https://b.example/s.xml?x=1;y=2"],
        ["https://a.example/en,de/sitemap.xml"],
        ["not a site", "a.example", "nor, is this", "b.example"],
        ["not a site, at all", "a.example"],
    ],
)
def test_lines_are_kept_whole_and_none_is_skipped(lines):
    assert read_site_list("\n".join(lines).encode(), Options()) == lines


def test_two_columns_of_sites_require_the_column_option():
    data = b"ours,theirs\na.example,b.example\n"
    with pytest.raises(SitemapError, match=r"'ours', 'theirs'.*column"):
        read_site_list(data, Options())
    assert (
        read_site_list(data, Options.from_keywords(column="Theirs"))
        == read_site_list(data, Options.from_keywords(column="2"))
        == ["b.example"]
    )
    with pytest.raises(SitemapError, match="no column 'site'"):
        read_site_list(data, Options.from_keywords(column="site"))
    with pytest.raises(SitemapError, match="no column 'site'"):
        read_site_list(LINES.encode(), Options.from_keywords(column="site"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<?xml version='1.0'?><urlset/>", "not a list of sites"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a list of sites"),
        (b'site,name\na.example,"Acme\nb.example,Beta\n', "quote is left open"),
        (gzip.compress(LINES.encode())[:-12], "ends early"),
    ],
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(SitemapError, match=cause):
        read_site_list(data, Options())


def test_spellings_of_one_site_count_once_and_share_a_host():
    sites = parse_sites(["Example.com", "https://example.com:443/#top", "www.example.com/blog/", "b.example"])
    assert [[site.name for site in host] for host in group_by_host(sites)] == [
        ["Example.com", "www.example.com/blog/"],
        ["b.example"],
    ]


def test_secrets_are_not_in_names_which_stay_distinct():
    lines = [
        "a.example/s.xml?token=hush1",
        "a.example/s.xml?token=hush2",
        "me:hush@b.example",
        "https://me:hush@c.example",
    ]
    sites = parse_sites(lines)
    assert len({site.name for site in sites}) == 4
    assert "hush" not in repr([(site.name, site.key, site.problem) for site in sites])
