import json

import numpy as np
import pytest

from tests.support.synthetic_logs import make_facts
from unbait.scoring.analysis.holdout import is_in_holdout
from unbait.scoring.analysis.holdout_sums import GROUP_COUNT, HoldoutSums, merge_sums, sum_facts
from unbait.scoring.analysis.lift import estimate_lift
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION

USERS = np.arange(1, 401, dtype=np.uint64)


def make_traffic(rng, true_lift, kind=SATISFACTION):
    """Click rates vary widely by user, so one user's exposures are correlated."""
    exposures = rng.integers(20, 200, len(USERS))
    rate = rng.beta(2, 18, len(USERS)) * np.where(is_in_holdout(USERS, 0.25), 1, 1 + true_lift)
    amounts = {EXPOSURE: exposures, kind: rng.binomial(exposures, rate.clip(0, 1))}
    return np.concatenate(
        [make_facts(kind, 1, user=USERS, amount=amount) for kind, amount in amounts.items()]
    )


def measure_lift(facts, share, max_user_rows=10**9):
    return estimate_lift(merge_sums(HoldoutSums(sum_facts(facts, share)), max_user_rows))


def test_holdout_has_requested_share_and_grows_monotonically():
    users = np.arange(50_000, dtype=np.uint64)
    assert is_in_holdout(users, 0.1).mean() == pytest.approx(0.1, abs=0.005)
    assert is_in_holdout(users, 0.2)[is_in_holdout(users, 0.1)].all()
    assert not is_in_holdout(users, 0).any()
    assert is_in_holdout(users, 1).tolist()[:2] == [False, True]


@pytest.mark.parametrize("max_user_rows", [10**9, 30], ids=["by_user", "pooled"])
def test_interval_covers_true_lift_with_heterogeneous_users(max_user_rows):
    rng = np.random.default_rng(0)
    lifts = [measure_lift(make_traffic(rng, 0.5), 0.25, max_user_rows) for _ in range(400)]
    assert 0.92 <= np.mean([lift["lower"] <= 0.5 <= lift["upper"] for lift in lifts]) <= 0.98


def test_metric_is_clicks_without_satisfaction():
    report = json.loads(json.dumps(measure_lift(make_traffic(np.random.default_rng(0), 0, CLICK), 0.25)))
    assert report["measure"] == "clicks per exposure"


def test_lift_is_none_until_both_arms_have_data():
    facts = make_traffic(np.random.default_rng(0), 0)
    assert measure_lift(facts, 0) is None
    assert measure_lift(facts[:0], 0.25) is None


def test_pooling_bounds_the_rows_and_keeps_rates_and_interval():
    rng, users = np.random.default_rng(0), np.arange(1, 20_001)
    rates, sums, batches = (
        rng.beta(2, 18, len(users)),
        HoldoutSums(sum_facts(make_facts(CLICK, []), 0.25)),
        [],
    )
    for feed in (1, 2, 1):
        amounts = {EXPOSURE: 50, CLICK: rng.binomial(50, rates)}
        batches += [
            make_facts(kind, 1, feed=feed, user=users, amount=amount) for kind, amount in amounts.items()
        ]
        rows = np.concatenate([sums.rows, sum_facts(np.concatenate(batches[-2:]), 0.25)])
        sums = merge_sums(HoldoutSums(rows, sums.sample_share), 3000)
    assert len(sums.rows) <= 3000 + 2 * 2 * GROUP_COUNT
    pooled, exact = estimate_lift(sums), measure_lift(np.concatenate(batches), 0.25)
    assert pooled["lift"] == exact["lift"]
    assert pooled["upper"] - pooled["lower"] == pytest.approx(exact["upper"] - exact["lower"], rel=0.15)
    for arm in ("ranked", "holdout"):
        assert pooled[arm] == exact[arm] | {"users": pytest.approx(exact[arm]["users"], rel=0.15)}
