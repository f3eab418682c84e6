"""Measures the headline bandit's regret on the Upworthy Research Archive (Matias et al., 2021).

Each test is simulated with its original number of exposures and its arms' observed click rates. Regret is the
clicks lost against always showing the best arm. Observed rates include sampling noise, which makes the tests
easier than they were, so the second row first shrinks them by the share of their variance that is noise.
Tests are split by a hash of their id: 30% are the test set, and another 20% the set for --validation.

python -m benchmarks.quality.headlines [--validation] [--batch 100]
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.quality.public import read_public_table
from unbait.scoring.ranking.headline_bandit import ARM, HeadlineBandit
from unbait.service.file_formats.output import print_rows
from unbait.stream.events.hashing import hash_id


def load_tests(use_validation):
    """Return the exposures and clicks of each test that has several arms, each of shape [2, arm]."""
    buckets, arms_by_test = (3, 4) if use_validation else (0, 1, 2), defaultdict(list)
    for row in read_public_table("upworthy/tests.csv.gz"):
        if hash_id(row["clickability_test_id"]) % 10 in buckets:
            arms_by_test[row["clickability_test_id"]].append((int(row["impressions"]), int(row["clicks"])))
    return [np.array(arms).T for arms in arms_by_test.values() if len(arms) > 1]


def compute_observed_rates(exposures, clicks):
    return clicks / exposures


def compute_shrunk_rates(exposures, clicks):
    rates, pooled_rate = clicks / exposures, clicks.sum() / exposures.sum()
    noise_variance = np.mean(pooled_rate * (1 - pooled_rate) / exposures)
    signal_share = max(1 - noise_variance / (rates.var(ddof=1) + 1e-12), 0)
    return pooled_rate + (rates - pooled_rate) * np.sqrt(signal_share)


RATE_MODELS = {"observed": compute_observed_rates, "shrunk": compute_shrunk_rates}


def simulate_bandit(rates, exposure_count, batch_size, rng):
    """Return the regret in clicks, and whether the final leader is the best arm."""
    arms = np.zeros(len(rates), ARM)
    for start in range(0, exposure_count, batch_size):
        bandit = HeadlineBandit(range(len(rates)), arms, "clicks")
        noise = rng.standard_normal((min(batch_size, exposure_count - start), len(rates)))
        exposures = np.bincount(list(map(bandit.select_headline, noise)), minlength=len(rates))
        arms["exposures"] += exposures
        arms["clicks"] += rng.binomial(exposures, rates)
    return arms["exposures"] @ (rates.max() - rates), rates[bandit.leader] == rates.max()


def simulate_even_split(rates, exposure_count, rng):
    """Return the regret in clicks, and whether the arm with the most clicks is the best arm."""
    clicks = rng.binomial(exposure_count // len(rates), rates)
    return exposure_count * (rates.max() - rates.mean()), rates[clicks.argmax()] == rates.max()


def compare_with_even_split(tests, rate_model, batch_size):
    rng, outcomes = np.random.default_rng(0), []
    for exposures, clicks in tests:
        rates, exposure_count = RATE_MODELS[rate_model](exposures, clicks), exposures.sum()
        even_outcome = simulate_even_split(rates, exposure_count, rng)
        outcomes.append((*simulate_bandit(rates, exposure_count, batch_size, rng), *even_outcome))
    regret, found_best, even_regret, even_found_best = np.array(outcomes).T
    ratio = regret.sum() / even_regret.sum()
    return {
        "rates": rate_model,
        "tests": len(tests),
        "regret": round(regret.sum()),
        "regret, even split": round(even_regret.sum()),
        "ratio": ratio,
        "±": 1.96 * np.linalg.norm(regret - ratio * even_regret) / even_regret.sum(),
        "best found": found_best.mean(),
        "best found, even split": even_found_best.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="use the validation set")
    parser.add_argument("--batch", type=int, default=100, help="exposures between updates of the counts")
    args = parser.parse_args()
    tests = load_tests(args.validation)
    print_rows([compare_with_even_split(tests, model, args.batch) for model in RATE_MODELS], "table")


if __name__ == "__main__":
    main()
