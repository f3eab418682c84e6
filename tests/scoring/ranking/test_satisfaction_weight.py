import numpy as np
import pytest

from unbait.scoring.ranking.satisfaction_weight import (
    compute_satisfaction_scale,
    compute_satisfaction_weight,
    weigh_satisfaction_head,
)


def test_head_weight_is_one_half_at_300_satisfactions():
    assert [weigh_satisfaction_head(count) for count in (0, 300, 900)] == [0, 0.5, 0.9]


def test_weight_combines_head_and_item_data():
    assert compute_satisfaction_weight(0, np.array([0, 2, 18])) == pytest.approx([0, 0.5, 0.9])
    assert compute_satisfaction_weight(0.5, np.array([0, 2])) == pytest.approx([0.5, 0.75])


def test_scale_reaches_one_at_weight_one_half():
    assert compute_satisfaction_scale(np.array([0, 0.2, 0.5, 1])).tolist() == [0, 0.4, 1, 1]
