import doctest
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from unbait.scoring import min_sample_size, t_test, wilson_interval
from unbait.scoring.statistics import intervals, sample_size, significance


@pytest.mark.parametrize("module", [intervals, sample_size, significance])
def test_docstring_examples(module):
    assert doctest.testmod(module) == (0, 1)


@given(st.integers(1, 10**9), st.floats(0, 1), st.sampled_from([0.5, 0.9, 0.95, 0.999]))
def test_wilson_interval_equals_scipy(n, share, confidence):
    k = round(n * share)
    reference = stats.binomtest(k, n, p=k / n).proportion_ci(confidence, method="wilson")
    assert wilson_interval(k, n, confidence) == pytest.approx(tuple(reference), abs=1e-12, rel=0)


def test_wilson_interval_at_extreme_and_missing_counts():
    lower, upper = wilson_interval([0, 38, 0, 1979], [77, 38, 0, 243])
    assert lower.tolist() == [0, pytest.approx(0.908, abs=1e-3), 0, 0]
    assert upper.tolist() == [pytest.approx(0.0475, abs=1e-3), 1, 1, 1]


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=50, unique=True), st.integers(-100, 100))
def test_t_test_equals_scipy(sample, reference):
    expected = stats.ttest_1samp(sample, reference)
    actual = t_test(np.mean(sample), np.std(sample, ddof=1), len(sample), reference)
    assert actual == pytest.approx((expected.statistic, expected.pvalue), abs=1e-12, rel=1e-12)


def test_result_type_follows_input_type():
    assert min_sample_size([0.15, 0.5], 0.03).tolist() == [545, 1068]
    assert t_test([3.42, 3.3], 0.4, 35, 3.3).pvalue == pytest.approx([0.0849, 1], abs=1e-4)
    assert (type(min_sample_size(0.15, 0.03)), type(wilson_interval(1, 2).lower)) == (int, float)


def test_import_loads_no_torch_kafka_or_redis():
    code = "import sys, unbait.scoring; print({'torch', 'kafka', 'redis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wilson_interval(-1, 5), "clicks must .* not -1"),
        (lambda: wilson_interval(1, [5, np.nan]), "exposures must .* not nan"),
        (lambda: wilson_interval(1, 5, confidence=95), "confidence must .* not 95"),
        (lambda: min_sample_size(15, 3), "rate must .* not 15"),
        (lambda: min_sample_size(0.1, 0), "margin must .* not 0"),
        (lambda: min_sample_size(0.1, 1e-12), "margin=1e-12 is too small"),
        (lambda: t_test(1, -1, 5, 0), "sd must .* not -1"),
    ],
)
def test_invalid_argument_error_names_parameter_and_value(call, message):
    with pytest.raises(ValueError, match=message):
        call()
