import doctest

import numpy as np
import pytest
import torch
from scipy.special import expit

from unbait.scoring.ranking import score
from unbait.scoring.ranking.score import (
    ALWAYS_SATISFIED_LOGIT,
    MIN_LOG_FACTOR,
    apply_gate,
    compute_click_rate,
    compute_log_score,
)

LOGITS = np.random.default_rng(0).normal(0, 2, (3, 50))


def test_docstring_example():
    assert doctest.testmod(score) == (0, 2)


def test_score_equals_documented_formula():
    item, gate, satisfaction = LOGITS
    correction = np.linspace(0.5, 2, 50)
    expected = expit(-2 + item * expit(gate)) * correction * expit(satisfaction)
    assert np.exp(compute_log_score(-2.0, LOGITS, np.log(correction))) == pytest.approx(expected)


def test_score_without_satisfaction_or_correction_equals_click_rate():
    logits = np.array([LOGITS[0], LOGITS[1], np.full(50, ALWAYS_SATISFIED_LOGIT)])
    expected = compute_click_rate(-2.0, LOGITS[0], LOGITS[1])
    assert np.exp(compute_log_score(-2.0, logits, np.zeros(50))) == pytest.approx(expected)


def test_gate_gives_same_result_for_numpy_and_torch():
    item, gate, _ = torch.from_numpy(LOGITS.copy())
    assert apply_gate(item, gate).numpy() == pytest.approx(apply_gate(LOGITS[0], LOGITS[1]))
    assert np.array_equal(item, LOGITS[0]) and np.array_equal(gate, LOGITS[1])
    assert torch.equal(apply_gate(item, gate), apply_gate(item, gate, overwrite=True))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_logits_give_finite_score():
    logits = np.array([[-1e4, 1e4], [1e4, 1e4], [-1e4, 1e4]], np.float32)
    assert compute_log_score(np.float32(-2), logits, np.zeros(2)).tolist() == [MIN_LOG_FACTOR, 0]
