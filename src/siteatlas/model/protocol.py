"""The limits and value formats of the sitemap protocol, of Google's extensions and of HTTP."""

MAX_FILE_BYTES = 52_428_800
MAX_FILE_ENTRIES = 50_000
MAX_NEWS_ENTRIES = 1000
MAX_ENTRY_IMAGES = 1000
MAX_LOC_LENGTH = 2047
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
FREQUENCIES = ("always", "hourly", "daily", "weekly", "monthly", "yearly", "never")

DAY_PATTERN = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
MINUTE_PATTERN = r"T(?:[01][0-9]|2[0-3]):[0-5][0-9]"
ZONE_PATTERN = r"(?:Z|[+-](?:(?:0[0-9]|1[0-3]):[0-5][0-9]|14:00))"
PORTABLE_DATE_PATTERN = rf"^{DAY_PATTERN}(?:{MINUTE_PATTERN}:[0-5][0-9](?:\.[0-9]+)?{ZONE_PATTERN})?$"
"""The two formats that are valid in both W3C Datetime and the sitemap schema."""
