"""Measures how much an edit changed an item's headlines."""

from collections.abc import Sequence

from unbait.stream.events import limits

UNRELATED_SIMILARITY = 0.5
"""The fraction of matching characters at or below which two headlines count as unrelated."""


def measure_rewrite(before: Sequence[str], after: Sequence[str]) -> float:
    """0 if any headline of `before` is still in `after`, and up to 1 for an unrelated first headline."""
    old, new = list(map(_normalize_headline, before)), list(map(_normalize_headline, after))
    if not set(old).isdisjoint(new):
        return 0.0
    similarity = compute_similarity(old[0], new[0]) if new else 0.0
    return min((1 - similarity) / (1 - UNRELATED_SIMILARITY), 1.0)


def compute_similarity(first: str, second: str) -> float:
    """The Ratcliff-Obershelp similarity of `first` and `second`, from 0 to 1.

    It equals `difflib.SequenceMatcher(None, first, second, autojunk=False).ratio()`. That compares characters
    in Python, and took most of the time of an `item` event that changes a title.
    """
    match_count, pending = 0, [(first, second)]
    while pending:
        left, right = pending.pop()
        if left and right and (common := _find_longest_common_substring(left, right)):
            match_count += len(common)
            pending += zip(left.split(common, 1), right.split(common, 1), strict=True)
    return 2 * match_count / total_length if (total_length := len(first) + len(second)) else 1.0


def _find_longest_common_substring(first: str, second: str) -> str:
    """Of several with the same length, the one that starts earliest in `first`."""
    longest, start = "", 0
    for end in range(1, len(first) + 1):
        # The window is always one character longer than `longest`.
        if (window := first[start:end]) in second:
            longest = window
        else:
            start += 1
    return longest


def _normalize_headline(headline: str) -> str:
    """Remove case, whitespace and punctuation, which are not part of the wording."""
    return "".join(filter(str.isalnum, headline[: limits.MAX_HEADLINE_LENGTH].casefold()))
