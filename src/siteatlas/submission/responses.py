"""Read the response of a JSON API."""

import json
from contextlib import suppress
from typing import Any

from siteatlas.net.client import HttpResponse


def parse_json_object(response: HttpResponse) -> dict[str, Any] | None:
    """Return None if the body is not a complete JSON object, as with a proxy's error page."""
    with suppress(ValueError, RecursionError):
        if not response.body_error and isinstance(value := json.loads(response.body), dict):
            return value
    return None
