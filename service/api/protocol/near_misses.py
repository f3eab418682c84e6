"""Detects misspelled query parameters. Other unknown ones, such as cache busters, are ignored."""

import re
from difflib import get_close_matches
from functools import lru_cache
from urllib.parse import unquote_plus

_MAX_NAME_LENGTH = 32
_MIN_SIMILARITY = 0.75
"""That of a name of four letters with one substitution or transposition."""
_SUFFIX = re.compile(r"(?:[_-]?ids?)?(?:\[.*\]|\..*)?$")


def find_near_miss(name: str, known_names: tuple[str, ...]) -> str | None:
    """The one of `known_names` that the percent-encoded, unknown `name` probably means, or None."""
    return _find_near_miss(name[:_MAX_NAME_LENGTH], known_names)


@lru_cache(1024)
def _find_near_miss(name: str, known_names: tuple[str, ...]) -> str | None:
    stem = _SUFFIX.sub("", unquote_plus(name).strip().lower())
    # The first letter must match, or `time` would be a near miss of `item`.
    candidates = [known_name for known_name in known_names if known_name[:1] == stem[:1]]
    return next(iter(get_close_matches(stem, candidates, 1, _MIN_SIMILARITY)), None)
