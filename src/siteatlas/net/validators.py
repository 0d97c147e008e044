"""The headers of conditional requests (RFC 9110, section 13)."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
lazy from email.utils import parsedate_to_datetime

_CONDITION_BY_VALIDATOR = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@lru_cache(256)
def _parse_date(text: str) -> datetime:
    return parsedate_to_datetime(text)


def select_validators(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the response headers with which a later request can be made conditional."""
    values = {name: headers.get(name, "") for name in _CONDITION_BY_VALIDATOR}
    with suppress(ValueError, TypeError):
        # A resource that was modified in the second in which it was sent can change again and keep its date.
        if _parse_date(values["Last-Modified"]) >= _parse_date(headers.get("Date", "")):
            del values["Last-Modified"]
    return {name: value for name, value in values.items() if value and value.isascii() and value.isprintable()}


def build_conditional_headers(validators: Mapping[str, str]) -> dict[str, str]:
    return {condition: validators[name] for name, condition in _CONDITION_BY_VALIDATOR.items() if name in validators}
