"""Rules for the news extension."""

from datetime import timedelta

import polars as pl

from siteatlas.audit.context import AuditContext
from siteatlas.audit.entry_batch import EntryBatch
from siteatlas.audit.iso_codes import is_news_language
from siteatlas.audit.rule import CheckResults, RuleGroup, build_occurrences, select_occurrences, select_violations
from siteatlas.audit.rules.media import is_invalid_date
from siteatlas.model.dates import parse_timestamps
from siteatlas.model.protocol import DAY_PATTERN, MAX_NEWS_ENTRIES, MINUTE_PATTERN, ZONE_PATTERN

_NEWS_DATE = rf"^{DAY_PATTERN}(?:{MINUTE_PATTERN}(?::[0-5][0-9](?:\.[0-9]+)?)?{ZONE_PATTERN})?$"
language, published = pl.col("publication_language"), pl.col("publication_date")
group = RuleGroup("news", "News", extension="news")


@group.declare_rule(
    "news-required-missing",
    "error",
    "A news entry lacks a required element",
    why="Google News ignores the article.",
    fix="Add a publication with name and language, a publication_date and a title.",
    source="news",
).add_batch_check
def _check_required(batch: EntryBatch) -> CheckResults:
    names = ("publication_name", "publication_language", "publication_date", "title")
    yield select_violations(batch.news, {name: pl.col(name).is_null() for name in names}, "no ")


@group.declare_rule(
    "news-value-invalid",
    "error",
    "A news entry has an invalid language code or date",
    why="Google News ignores the article.",
    fix="Use an ISO 639 code (en, not en-US), zh-cn or zh-tw; and a complete date, with a zone if it has a time.",
    source="news",
).add_batch_check
def _check_values(batch: EntryBatch) -> CheckResults:
    news = batch.news
    if invalid := [code for code in news["publication_language"].drop_nulls().unique() if not is_news_language(code)]:
        yield select_occurrences(news, language.is_in(invalid), "language " + language)
    has_invalid_date = is_invalid_date(news["publication_date"], _NEWS_DATE)
    yield select_occurrences(news, has_invalid_date, "publication_date " + published)


@group.declare_rule(
    "news-too-many",
    "error",
    f"A file has more than {MAX_NEWS_ENTRIES:,} news entries",
    why="This is Google's limit for one news sitemap.",
    fix="Remove articles older than two days, and split the remainder.",
    source="news",
).add_site_check
def _check_article_count(context: AuditContext) -> CheckResults:
    counts = context.entries["sitemap"].filter(context.entries["has_news"]).value_counts()
    details = {name: f"{count:,} articles" for name, count in counts.rows() if count > MAX_NEWS_ENTRIES}
    yield build_occurrences(context.locate_violations(lambda info: details.get(info.url)))


@group.declare_rule(
    "news-stale",
    "warning",
    "A news entry is more than two days old",
    why="Google requires a news sitemap to list only the articles of the last two days.",
    fix="Remove the entry, or only its <news:news>.",
    source="news",
).add_batch_check
def _check_article_age(batch: EntryBatch) -> CheckResults:
    # A date without a time can denote the end of that day.
    max_age = pl.when(published.str.contains(":")).then(timedelta(days=2)).otherwise(timedelta(days=3))
    is_stale = pl.lit(parse_timestamps(batch.news["publication_date"])) + max_age < batch.now
    yield select_occurrences(batch.news, is_stale, published)
