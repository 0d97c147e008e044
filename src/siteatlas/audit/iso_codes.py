"""Validation of ISO language, script and region codes."""

import re

lazy import pycountry

_HREFLANG = re.compile(r"([a-z]{2})(?:-([a-z]{4}))?(?:-([a-z]{2}))?", re.I | re.A)


def is_region_code(code: str) -> bool:
    return pycountry.countries.get(alpha_2=code) is not None


def get_hreflang_error(code: str) -> str | None:
    """Return the reason why Google does not support `code`, or None if it does."""
    if code.lower() == "x-default":
        return None
    if not (match := _HREFLANG.fullmatch(code)):
        return "the separator is -, not _" if "_" in code else "expected language[-Script][-REGION] or x-default"
    language, script, region = match.groups()
    if not pycountry.languages.get(alpha_2=language):
        return f"{language} is not an ISO 639-1 language" + "; a region requires a language" * is_region_code(language)
    if script and not pycountry.scripts.get(alpha_4=script):
        return f"{script} is not an ISO 15924 script"
    if region and not is_region_code(region):
        return f"{region} is not an ISO 3166-1 region" + "; the United Kingdom is GB" * (region.upper() == "UK")
    return None


def is_news_language(code: str) -> bool:
    queries = ({field: code} for field in ("alpha_2", "alpha_3", "bibliographic"))
    return code.lower() in ("zh-cn", "zh-tw") or any(pycountry.languages.get(**query) for query in queries)
