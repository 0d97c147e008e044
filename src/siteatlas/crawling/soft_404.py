"""Detect error pages that are served with a success status."""

import polars as pl

_SUBJECT = r"(?:(?:the|this|that) )?(?:requested )?(?:page|file|url|content|article|post|product|item|document)"
_IS_MISSING = (
    r"(?:(?:was |is |has )?not found|(?:cannot|can not|can.t|could not|couldn.t) be found|(?:does not|doesn.t) exist"
    r"|no longer exists|(?:is )?no longer available)"
)
_TRANSLATIONS = (
    "seite (?:wurde )?nicht gefunden|page (?:non trouvée|introuvable)|p[áa]gina (?:no|não) encontrada"
    "|pagina (?:non trovata|niet gevonden)|sidan hittades inte|nie znaleziono strony|sayfa bulunamadı"
    "|страница не найдена|ページが見つかりません(?:でした)?|页面(?:未找到|不存在)|找不到页面|페이지를 찾을 수 없습니다"
)
_PHRASE = rf"(?:{_SUBJECT} {_IS_MISSING}|(?:not|nothing) found|{_TRANSLATIONS})"
_STATUS = r"(?:(?:error|erreur|fehler|http) )?404(?: error)?"
_SEPARATOR = r"(?: [-–—|·•»/] |[:!,.] |\|)"
# A whole segment of the heading must be the message, so "How to fix 404 errors" does not match.
_ERROR_HEADING = rf"(?i)(?:^|{_SEPARATOR})(?:{_STATUS}\W+{_PHRASE}|{_PHRASE}|{_STATUS})[.!]?(?:$|{_SEPARATOR})"
_ERROR_SENTENCE = (
    rf"(?i)\b{_SUBJECT}(?: (?:that )?you(?:.re| are| were)? (?:looking for|requested))? {_IS_MISSING}\s*(?:[.!]|$)"
)
_MAX_WORDS_WITH_HEADING, _MAX_WORDS_WITH_SENTENCE = 150, 30


def is_soft_404() -> pl.Expr:
    """Return a mask for a crawl's page table that also has `text`. A long page is about errors, and is not one."""
    word_count = pl.col("word_count")
    headings = (pl.when(word_count <= _MAX_WORDS_WITH_HEADING).then(name) for name in ("title", "h1"))
    has_heading = pl.any_horizontal(heading.str.contains(_ERROR_HEADING) for heading in headings)
    has_sentence = pl.when(word_count <= _MAX_WORDS_WITH_SENTENCE).then("text").str.contains(_ERROR_SENTENCE)
    return ((has_heading | has_sentence) & (pl.col("status") == 200) & pl.col("redirect_url").is_null()).fill_null(
        False
    )
