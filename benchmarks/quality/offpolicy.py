"""Compares off-policy estimates with the ground truth, on traffic that unbait served to a simulated site.

python -m benchmarks.quality.offpolicy [--seed N] [--seeds N]
"""

import argparse
from collections import defaultdict

import numpy as np

from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WorldConfig, build_world
from unbait.evaluation.simulation.visits import VisitBatch
from unbait.evaluation.time_split import TimeSplitEvaluation
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.model import find_key_indexes
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.file_formats.output import print_rows
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.events.schema import DEFAULT_FEED

WORLD = WorldConfig(exposures=40_000, items=40, live=40, users=100, slots=5)
TEST_SHARE = 0.2


def estimate_with_truth(site, training_interval):
    """Yield the off-policy rows of `unbait evaluate`, each with its method's true reward as `truth`.

    All items of `site` must be active throughout.
    """
    options = TrainingOptions(), RankingOptions()
    # Only a policy with an event sink logs propensities.
    policy = InProcessPolicy(site, *options, training_interval, event_sink=lambda events: None)
    run_episode(policy)
    policy.flush_signals()  # The truth includes the satisfactions of the last batch, so the log must too.
    service = policy.service
    split = TimeSplitEvaluation(
        service.facts, service.aggregator, hash_id(DEFAULT_FEED), TEST_SHARE, *options
    )
    exposures = split.test_exposures
    users = find_key_indexes(hash_ids(site.user_ids), exposures["user"])
    batch = VisitBatch(0, exposures["time"], users, np.arange(len(site.catalog)))
    examination = site.examination[exposures["position"] - 1]
    for row in split.compute_off_policy_estimates():
        scorer = split.scorers.get(row["method"])
        items = find_key_indexes(
            policy.item_keys, split.select_items(scorer) if scorer else exposures["item"]
        )
        click, satisfaction = site.visitor_model.compute_probabilities(batch, items[:, None])
        yield row | {"truth": float(np.mean((click * satisfaction)[:, 0] * examination))}


def summarize_estimates(rows):
    truth, value, lower, upper = (
        np.array([row[name] for row in rows]) for name in ("truth", "value", "lower", "upper")
    )
    return {
        "runs": len(rows),
        "covered": int(((lower <= truth) & (truth <= upper)).sum()),
        "truth": truth.mean(),
        "estimate": value.mean(),
        "width": (upper - lower).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="the first seed")
    parser.add_argument("--seeds", type=int, default=20, help="the number of seeds")
    args, groups = parser.parse_args(), defaultdict(list)
    for seed in range(args.seed, args.seed + args.seeds):
        for row in estimate_with_truth(build_world(WORLD, seed), training_interval=WORLD.exposures // 4):
            if "value" in row:
                groups[row["method"], row["reliable"]].append(row)
    summaries = [
        {"method": method, "reliable": is_reliable, **summarize_estimates(rows)}
        for (method, is_reliable), rows in sorted(groups.items())
    ]
    print_rows(summaries, "table")


if __name__ == "__main__":
    main()
