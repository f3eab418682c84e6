"""Measuring how much a headline changed."""

from difflib import SequenceMatcher

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.stream.profiles.headline_changes import compute_similarity, measure_rewrite

_STRINGS = st.text("abc标", max_size=30)  # a small alphabet gives many ties between common substrings


@settings(max_examples=400)
@given(_STRINGS, _STRINGS)
def test_similarity_equals_difflib_ratio(first, second):
    assert compute_similarity(first, second) == SequenceMatcher(None, first, second, autojunk=False).ratio()


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["Ten dead"], ["ten, DEAD!"], 0),
        (["A", "B"], ["B"], 0),
        (["abcd"], ["abcx"], 0.5),
        (["abcd"], ["wxyz"], 1),
        (["abcd"], [], 1),
    ],
)
def test_rewrite_fraction_follows_the_wording(before, after, expected):
    assert measure_rewrite(before, after) == expected
