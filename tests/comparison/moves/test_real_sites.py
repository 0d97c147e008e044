"""Moves that real sites made. These tests use the saved weights, so they guard against regressions only."""

from statistics import fmean
from xml.etree import ElementTree

import polars as pl
import pytest

from bench.moves_quality import compute_metrics, evaluate_dataset, load_datasets
from siteatlas.comparison.moves import find_moves
from siteatlas.comparison.moves.weights import WEIGHTS
from tests.support.paths import DATA_DIRECTORY, requires_shared_data

pytestmark = requires_shared_data


@pytest.mark.parametrize(
    ("name", "use_pages", "minimums"), [("moves", False, (0.91, 0.97, 0.75)), ("page-moves", True, (0.89, 0.97, 0.77))]
)
def test_quality_against_the_redirects_of_site_maintainers(name, use_pages, minimums):
    datasets = load_datasets(DATA_DIRECTORY / name, use_pages)
    metrics = [compute_metrics(evaluate_dataset(dataset, WEIGHTS)) for dataset in datasets]
    first_guess, precision, recall, _ = map(fmean, zip(*metrics, strict=True))
    assert first_guess >= minimums[0]
    assert precision >= minimums[1]
    assert recall >= minimums[2]


@pytest.mark.parametrize("labels", sorted(DATA_DIRECTORY.glob("corpus/pairs/*.moves.tsv")), ids=lambda path: path.name)
def test_model_labelled_pairs(labels):
    def read_locs(side):
        root = ElementTree.parse(labels.with_name(labels.name.replace("moves.tsv", f"{side}.xml")))
        return {loc.text.strip() for loc in root.iterfind("{*}url/{*}loc")}

    before, after = read_locs("before"), read_locs("after")
    removed, added = (pl.DataFrame({"loc": sorted(urls)}) for urls in (before - after, after - before))
    proposed = dict(find_moves(removed, added).table.select("from", "to").iter_rows())
    # One pair was labelled after URL normalization, so some of its labels name no URL as written.
    expected = dict(line.split("\t") for line in labels.read_text(encoding="utf-8").splitlines())
    expected = {old: new for old, new in expected.items() if old in before and new in after}
    assert expected
    assert {old: proposed[old] for old in expected} == expected
