"""Write sitemaps, and read them back without our own parser."""

import gzip
import shutil
import subprocess

import pytest
from lxml import etree

import siteatlas
from tests.support.documents import SITE
from tests.support.paths import DATA_DIRECTORY

requires_schemas = pytest.mark.skipif(
    not (DATA_DIRECTORY.is_dir() and shutil.which("xmllint")), reason="needs xmllint, and the schemas in ../shared/data"
)


def write_sitemaps(source, output_directory, **options):
    return siteatlas.write(source, output_directory, **{"base_url": SITE, **options})


def build_urls(count, directory=""):
    return [f"{SITE}/{directory}{number}" for number in range(count)]


def read_files(directory):
    return {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir()}


def read_decompressed(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def read_listed_urls(directory, name="sitemap.xml"):
    """Return every URL that the root file leads to. Raise if a file is missing or truncated."""
    data = read_decompressed(directory / name)
    if ".txt" in name:
        assert data.endswith(b"\n")
        return data.decode().split()
    root = etree.fromstring(data)
    locs = [loc.text for loc in root.iterfind("{*}*/{*}loc")]
    if etree.QName(root).localname == "urlset":
        return locs
    assert name == "sitemap.xml"
    return [url for loc in locs for url in read_listed_urls(directory, loc.rpartition("/")[2])]


def assert_schema_valid(directory):
    command = [
        "xmllint",
        "--noout",
        "--nonet",
        "--schema",
        DATA_DIRECTORY / "xsd" / "all.xsd",
        *directory.glob("*.xml*"),
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
