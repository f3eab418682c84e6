import numpy as np
import pytest

from unbait.service.serving.ranking.pins import align_pinned_scores, insert_pins, locate_pins


@pytest.mark.parametrize(
    ("positions", "page_start", "n", "expected"),
    [
        pytest.param({"e": 2}, 0, 3, "aeb", id="first page"),
        pytest.param({"a": 4}, 0, 3, "bcd", id="deferred to a later page"),
        pytest.param({"e": 4}, 3, 3, "eab", id="second page"),
        pytest.param({"d": 1, "e": 2}, 3, 3, "dea", id="overdue"),
        pytest.param({"a": 9}, 0, 6, "bcdea", id="page would be short"),
    ],
)
def test_pinned_item_takes_its_position(positions, page_start, n, expected):
    item_ids = "abcde"
    layout = locate_pins(positions, item_ids, page_start, n)
    selected = np.flatnonzero(layout.is_unpinned).tolist()[: n - len(layout.page_indexes)]
    assert "".join(item_ids[index] for index in insert_pins(selected, layout, n)) == expected


def test_pinned_scores_are_aligned_with_their_positions():
    scores, is_unpinned = np.array([1.0, 5, 9, 3]), np.array([False, True, False, True])
    assert align_pinned_scores(scores, is_unpinned).tolist() == [9, 5, 5, 3]
