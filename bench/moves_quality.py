"""Score move detection against real redirects, and refit its weights.

    python bench/moves_quality.py [DATA_DIRECTORY] [--write]

DATA_DIRECTORY/moves has one directory per site, with before.txt, after.txt and moves.tsv (old URL, tab, new URL or
nothing). In DATA_DIRECTORY/page-moves, before.jsonl.gz and after.jsonl.gz (url, title, text) replace the two lists.
Fitting needs NumPy, which siteatlas itself does not use: `pip install numpy`.
Directories whose names are equal up to the first digit are versions of one site.
"""

import argparse
import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import polars as pl
lazy import numpy as np

from siteatlas.comparison.moves import weights as weights_module
from siteatlas.comparison.moves.finder import MoveFeatures, extract_features, score_moves
from siteatlas.comparison.moves.scoring import CONTENT_FEATURES, FIXED_SCORE, URL_FEATURES, VETO
from siteatlas.urls.parse import get_origin

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data"
RIDGE_PENALTY = 0.2
NEWTON_STEPS = 25
DELETED_SHARE, EDITED_SHARE, SIMULATION_IMPORTANCE = 0.15, 0.3, 0.3
CONFIDENCE_BOUNDS = (0.001, 0.3, 0.5, 0.7, 0.9, 0.97, 1.001)

type Weights = Mapping[str, float]


class Migration(NamedTuple):
    before: pl.DataFrame
    after: pl.DataFrame
    labels: pl.DataFrame
    """`from` and `expected`, which is empty for a deleted page."""


@dataclass(frozen=True)
class LabelledSite:
    name: str
    migration: Migration
    use_pages: bool

    @property
    def site(self) -> str:
        return re.sub(r"(?<=-)\d.*", "", self.name)

    @cached_property
    def examples(self) -> list[pl.DataFrame]:
        """Labelled pairs for fitting. With pages, they include simulations of what one site cannot show."""
        migrations = [(delete_targets(self.migration), 1.0)]
        if self.use_pages:
            replaced = delete_targets(replace_urls(self.migration))
            simulations = replaced, edit_pages(replaced), merge_pages(self.migration)
            migrations += [(migration, SIMULATION_IMPORTANCE) for migration in simulations]
        return [
            label_pairs(self.extract_features(migration, use_directory_rules=False), migration.labels, importance)
            for migration, importance in migrations
        ]

    def extract_features(self, migration: Migration, *, use_directory_rules: bool = True) -> MoveFeatures:
        old_urls, new_urls = set(migration.before["url"]), set(migration.after["url"])
        removed, added = (pl.DataFrame({"loc": sorted(urls)}) for urls in (old_urls - new_urls, new_urls - old_urls))
        kept = pl.Series(sorted(old_urls & new_urls), dtype=pl.String)
        pages = {"old_pages": migration.before, "new_pages": migration.after} if self.use_pages else {}
        return extract_features(removed, added, kept, use_directory_rules=use_directory_rules, **pages)


def load_dataset(directory: Path, use_pages: bool) -> LabelledSite:
    before, after = (read_pages(directory, side) for side in ("before", "after"))
    lines = (directory / "moves.tsv").read_text(encoding="utf-8").splitlines()
    labels = pl.DataFrame([line.split("\t") for line in lines], schema=["from", "expected"], orient="row")
    return LabelledSite(directory.name, Migration(before, after, labels), use_pages)


def delete_targets(migration: Migration) -> Migration:
    """Without labelled deletions, a fit would learn that every page moves."""
    before, after, labels = migration
    if "" in labels["expected"]:
        return migration
    targets = sorted(set(labels["expected"].filter(labels["expected"].is_unique())) - set(before["url"]))
    deleted = random.Random(1).sample(targets, round(DELETED_SHARE * len(targets)))
    return Migration(before, after.filter(~pl.col("url").is_in(deleted)), labels)


def replace_urls(migration: Migration) -> Migration:
    """Simulate a change of platform: every old URL is an id."""
    before, after, labels = migration
    kept = before.join(after, on="url", how="semi").select(pl.col("url").alias("from"), expected="url")
    ids = random.Random(2).sample(range(100, 100 * before.height), before.height)
    urls = {url: f"{get_origin(url)}/node/{number}" for url, number in zip(before["url"], ids, strict=True)}
    labels = pl.concat([labels, kept]).with_columns(pl.col("from").replace(urls))
    return Migration(before.with_columns(pl.col("url").replace(urls)), after, labels)


def edit_pages(migration: Migration) -> Migration:
    """Simulate a rewrite: replace a share of the words of each new page, and half of the titles."""
    rng, vocabulary, pages = random.Random(3), " ".join(migration.before["text"]).split(), migration.after.to_dicts()
    for page in pages:
        words = [rng.choice(vocabulary) if rng.random() < EDITED_SHARE else word for word in page["text"].split()]
        page["text"] = " ".join(words)
        if words and rng.random() < 0.5:
            page["title"] = " ".join(rng.choices(words, k=3))
    return migration._replace(after=pl.DataFrame(pages))


def merge_pages(migration: Migration) -> Migration:
    """Simulate consolidation: remove a sixth of the old pages, and append text of most to a nearby kept page."""
    rng, pages, labels = random.Random(4), migration.before.to_dicts(), {}
    rng.shuffle(pages)
    removed, kept = pages[: len(pages) // 6], pages[len(pages) // 6 :]
    for page in removed:
        labels[page["url"]] = ""
        if rng.random() > DELETED_SHARE:
            neighbors = find_nearest_pages(page["url"], kept)
            ancestors = [other for other in neighbors if page["url"].startswith(other["url"])]
            target = rng.choice(rng.choice([neighbors, ancestors or neighbors]))
            words = [word for word in page["text"].split() if rng.random() > 0.05]
            target["text"] += " " + " ".join(words[: len(words) // rng.choice([1, 1, 2, 8])])
            labels[page["url"]] = target["url"]
    table = pl.DataFrame({"from": list(labels), "expected": list(labels.values())})
    return Migration(migration.before, pl.DataFrame(kept), table)


def find_nearest_pages(url: str, pages: list[dict[str, str]]) -> list[dict[str, str]]:
    """Return the `pages` in the deepest directory of `url` that has any, including its index page."""
    directory = url.rstrip("/").rpartition("/")[0] + "/"
    return [page for page in pages if page["url"].startswith(directory)] or find_nearest_pages(directory, pages)


def read_pages(directory: Path, side: str) -> pl.DataFrame:
    if (path := directory / f"{side}.txt").exists():
        return pl.DataFrame({"url": path.read_text(encoding="utf-8").splitlines()})
    return pl.read_ndjson(directory / f"{side}.jsonl.gz")


def load_datasets(directory: Path, use_pages: bool = False) -> list[LabelledSite]:
    return [load_dataset(path.parent, use_pages) for path in sorted(directory.glob("*/moves.tsv"))]


def label_pairs(features: MoveFeatures, labels: pl.DataFrame, importance: float) -> pl.DataFrame:
    """Return the candidate pairs that have no veto, with `label`. A page of a large site gets less `importance`."""
    pairs = features.pairs
    urls = {"from": features.old["url"].gather(pairs["old"]), "to": features.new["url"].gather(pairs["new"])}
    return (
        pairs.with_columns(**urls)
        .join(labels, on="from")
        .filter(VETO.is_null())
        .with_columns(
            label=pl.col("to") == pl.col("expected"), importance=importance * (100 / pl.col("old").n_unique()).sqrt()
        )
    )


def fit_conditional_logit(examples: Sequence[pl.DataFrame], features: Mapping[str, pl.Expr]) -> dict[str, float]:
    """Maximize the likelihood of the labelled targets by Newton's method, with a ridge penalty."""
    columns = [feature.cast(pl.Float64).alias(name) for name, feature in features.items()]
    pairs = pl.concat(
        table.select("old", "label", "importance", *columns, offset=FIXED_SCORE, dataset=index)
        for index, table in enumerate(examples)
    ).sort("dataset", "old")
    groups = pairs.select(pl.struct("dataset", "old").rle_id()).to_series().to_numpy()
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    values, weights = pairs.select(list(features)).to_numpy(), np.zeros(len(features))
    label, importance, offset = (pairs[name].cast(pl.Float64).to_numpy() for name in ("label", "importance", "offset"))
    for _ in range(NEWTON_STEPS):
        odds = np.exp(values @ weights + offset)
        probability = odds / (1 + np.add.reduceat(odds, starts))[groups]
        means = np.add.reduceat(values * probability[:, None], starts)[groups]
        gradient = values.T @ (importance * (label - probability)) - RIDGE_PENALTY * weights
        hessian = (values * (importance * probability)[:, None]).T @ (values - means)
        step = np.linalg.solve(hessian + RIDGE_PENALTY * np.eye(len(features)), gradient)
        weights += step / max(1.0, np.abs(step).max() / 2)
    return dict(zip(features, weights.round(2).tolist(), strict=True))


def fit_weights(url_datasets: Sequence[LabelledSite], page_datasets: Sequence[LabelledSite]) -> dict[str, float]:
    """Fit the URL model, then the content model on top of its scores."""
    weights = fit_conditional_logit([table for dataset in url_datasets for table in dataset.examples], URL_FEATURES)
    if not page_datasets:
        return weights | dict.fromkeys(CONTENT_FEATURES, 0.0)
    url_score = pl.sum_horizontal(weights[name] * feature.cast(pl.Float64) for name, feature in URL_FEATURES.items())
    examples = [
        table.filter("has_content").with_columns(url_score=url_score)
        for dataset in page_datasets
        for table in dataset.examples
    ]
    return weights | fit_conditional_logit(examples, CONTENT_FEATURES)


def evaluate_dataset(dataset: LabelledSite, weights: Weights) -> pl.DataFrame:
    first_guess = pl.coalesce("to", pl.col("alternatives").list.first())
    table = score_moves(dataset.extract_features(dataset.migration), weights).table.join(
        dataset.migration.labels, on="from"
    )
    return table.with_columns(is_right=first_guess.eq_missing(pl.col("expected")), has_moved=pl.col("expected") != "")


def compute_metrics(results: pl.DataFrame) -> tuple[float, ...]:
    """Return the first-guess accuracy, the precision and recall of `sure`, and the share of deletions left alone."""
    is_right, has_moved, is_sure = pl.col("is_right"), pl.col("has_moved"), pl.col("status") == "sure"
    return results.select(
        accuracy=is_right.sum() / has_moved.sum(),
        precision=(is_right & is_sure).sum() / is_sure.sum(),
        recall=(is_right & is_sure).sum() / has_moved.sum(),
        specificity=(pl.col("to").is_null() & ~has_moved).sum() / (~has_moved).sum(),
    ).row(0)


def print_metrics(title: str, datasets: Sequence[LabelledSite], results: Sequence[pl.DataFrame]) -> None:
    print(f"\n## {title}\n\n| Data set | First guess | Sure: precision | Sure: recall | Deleted: no target |")
    print("|---|---:|---:|---:|---:|")
    metrics = {dataset.name: compute_metrics(table) for dataset, table in zip(datasets, results, strict=True)}
    columns = zip(*metrics.values(), strict=True)
    metrics["**Mean**"] = tuple(
        fmean([value for value in column if not math.isnan(value)] or [math.nan]) for column in columns
    )
    for name, values in metrics.items():
        print(f"| {name} | {' | '.join('' if math.isnan(value) else f'{value:.1%}' for value in values)} |")


def print_calibration(results: pl.DataFrame) -> None:
    print("\n| Confidence | Rows | Stated | Right |\n|---|---:|---:|---:|")
    for low, high in pairwise(CONFIDENCE_BOUNDS):
        if (rows := results.filter(pl.col("confidence").is_between(low, high, closed="left"))).height:
            stated, accuracy = rows["confidence"].mean(), rows["is_right"].mean()
            print(f"| {low:.2f} to {high:.2f} | {rows.height} | {stated:.1%} | {accuracy:.1%} |")


def write_weights(weights: Weights) -> None:
    body = "".join(f'    "{name}": {value},\n' for name, value in weights.items())
    Path(weights_module.__file__).write_text(f'"""{weights_module.__doc__}"""\n\nWEIGHTS = {{\n{body}}}\n')


def report_quality(url_datasets: Sequence[LabelledSite], page_datasets: Sequence[LabelledSite]) -> None:
    """Evaluate each data set with weights that were fitted without it."""

    def fit_without(held_out: LabelledSite) -> Weights:
        other_sites = [dataset for dataset in url_datasets if dataset.site != held_out.site]
        # With page text for only one site, the content model can leave out one pair of versions at most.
        other_pages = [dataset for dataset in page_datasets if dataset.site != held_out.site]
        return fit_weights(other_sites, other_pages or [item for item in page_datasets if item.name != held_out.name])

    unit = "site" if len({dataset.site for dataset in page_datasets}) > 1 else "pair of versions (of one site)"
    for title, datasets in (("URLs alone, each site", url_datasets), (f"With pages, each {unit}", page_datasets)):
        if results := [evaluate_dataset(dataset, fit_without(dataset)) for dataset in datasets]:
            print_metrics(f"{title} left out of the fit", datasets, results)
            print_calibration(pl.concat(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", nargs="?", type=Path, default=DEFAULT_DATA_DIRECTORY)
    parser.add_argument("--write", action="store_true", help="refit on every data set, and save the weights")
    arguments = parser.parse_args()
    url_directory, page_directory = arguments.data_directory / "moves", arguments.data_directory / "page-moves"
    url_datasets = load_datasets(url_directory) + load_datasets(page_directory)
    page_datasets = load_datasets(page_directory, use_pages=True)
    if len({dataset.site for dataset in url_datasets}) < 2:
        parser.error(f"leaving one site out needs two or more sites in {arguments.data_directory}")
    if arguments.write:
        write_weights(fit_weights(url_datasets, page_datasets))
    report_quality(url_datasets, page_datasets)


if __name__ == "__main__":
    main()
