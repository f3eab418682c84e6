import numpy as np
import pytest

from unbait.scoring.ranking import baselines


def make_stats(*rows):
    return baselines.compute_baseline_stats(*np.array([(*row, 0) for row in rows]).T)


def test_required_exposures_use_item_rate_or_else_feed_rate():
    stats = make_stats((120, 18), (600, 0), (38, 38), (243, 1979))
    replies = baselines.describe_items("abcd", stats, np.array([15, 100]))
    assert [reply["exposures_needed"] for reply in replies] == [545, 545, 30, 545]
    assert [reply["enough_data"] for reply in replies] == [False, True, True, False]
    assert baselines.describe_items("a", make_stats((5, 0)), np.array([0, 5]))[0]["exposures_needed"] is None


@pytest.mark.parametrize(("by", "expected"), [("wilson", [1, 0, 4, 3, 2]), ("ctr", [0, 1, 4, 3, 2])])
def test_flagged_items_rank_last_by_clicks(by, expected):
    stats = make_stats((50, 1), (10_000, 100), (0, 3), (243, 1979), (77, 0))
    for n in (None, 4, 1):
        assert baselines.rank_by_baseline(stats, by, np.arange(5), n)[0].tolist() == expected[:n]


def test_click_rate_is_null_without_exposures_or_when_flagged():
    stats = make_stats((120, 18), (600, 0), (0, 0), (243, 1979))
    replies = baselines.describe_items("abcd", stats, baselines.sum_pooled_counts(stats))
    assert [reply["ctr"] for reply in replies] == [0.15, 0, None, None]
    assert [reply["flagged"] for reply in replies] == [False, False, False, True]
