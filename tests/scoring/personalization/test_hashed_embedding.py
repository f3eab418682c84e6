"""Embeddings from fields alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.scoring.personalization.hashed_embedding import embed_fields

SCALARS = st.text(max_size=60) | st.integers() | st.floats() | st.booleans()
FIELDS = st.dictionaries(
    st.sampled_from(["title", "tags", "\ud800"]), SCALARS | st.lists(SCALARS, max_size=3)
)


def compute_similarity(first, second):
    return float(np.dot(*embed_fields([first, second])))


def test_similarity_is_the_share_of_equal_fields():
    similarities = [
        compute_similarity(
            {"topic": f"t{index}", "author": "a"}, {"topic": f"t{index}", "author": f"b{index}"}
        )
        for index in range(100)
    ]
    assert np.mean(similarities) == pytest.approx(0.5, abs=0.04)


def test_titles_urls_and_numbers_are_ignored_beside_content():
    item = {"topic": "sports", "title": "You won't believe this", "url": "https://a.example/1", "words": 700}
    assert compute_similarity(item, {"topic": "sports"}) == pytest.approx(1)


def test_title_words_count_without_content():
    title = {"title": "Football final tonight", "words": 700}
    assert compute_similarity(title, {"title": "The football final"}) > 0.6
    assert abs(compute_similarity(title, {"title": "Senate passes budget"})) < 0.4


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(FIELDS, max_size=4))
def test_each_item_has_a_unit_or_zero_vector_whatever_its_batch(items):
    for item, embedding in zip(items, embed_fields(items), strict=True):
        assert round(float(embedding @ embedding), 4) in (0, 1)
        np.testing.assert_allclose(embedding, embed_fields([item])[0], atol=1e-6)
