"""Compares unbait with tuned bandits, Vowpal Wabbit's among them, on the simulated news site and shop.

Metrics are per list. `margin` is half the width of a 95% t interval for `unbait_ratio`, over paired seeds.
With `--cache`, a baseline's episode runs once for each world, seed and settings; delete the directory after
a change to the simulator.

python -m benchmarks.quality.closed_loop [WORLD…] [--seed N] [--seeds N] [--cache DIRECTORY]
"""

import argparse
import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.quality.vowpal_wabbit import TUNED_VOWPAL_WABBIT_SETTINGS, VowpalWabbitPolicy
from unbait.evaluation.simulation.comparison import summarize_episodes
from unbait.evaluation.simulation.episode import EpisodeMetrics, run_episode
from unbait.evaluation.simulation.policies.age_discount import (
    TUNED_REPEAT_SETTINGS,
    TUNED_SETTINGS,
    AgeDiscountPolicy,
)
from unbait.evaluation.simulation.policies.baselines import OraclePolicy
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.models.device import limit_threads
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.file_formats.output import print_rows


def run_baselines(world, seed, cache_directory):
    """Return the metrics of each baseline, by name, in the form that `summarize_episodes` takes."""
    site, results = build_world(WORLDS[world], seed), {}
    for name, policy_class, settings in (
        ("Thompson with age", AgeDiscountPolicy, TUNED_SETTINGS[world]),
        ("Thompson with age and repeats", AgeDiscountPolicy, TUNED_REPEAT_SETTINGS[world]),
        ("Vowpal Wabbit", VowpalWabbitPolicy, TUNED_VOWPAL_WABBIT_SETTINGS[world]),
        ("oracle", OraclePolicy, "satisfied"),
    ):
        key = repr((WORLDS[world], seed, name, settings))
        results[name] = [run_cached_episode(partial(policy_class, site, settings), key, cache_directory)]
    return results


def run_cached_episode(build_policy, key, cache_directory):
    if cache_directory is None:
        return run_episode(build_policy())
    path = cache_directory / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run_episode(build_policy())))
    return EpisodeMetrics(*json.loads(path.read_text()))


def run_unbait(world, seed):
    limit_threads(WORLDS[world].exposures)
    return run_episode(InProcessPolicy(build_world(WORLDS[world], seed), TrainingOptions(), RankingOptions()))


def summarize_with_margins(results):
    rows = summarize_episodes(results)
    for row in rows:
        ratios = [result["unbait"][0][0] / result[row["policy"]][0][0] for result in results]
        row["margin"] = stats.t.ppf(0.975, len(ratios) - 1) * np.std(ratios, ddof=1) / np.sqrt(len(ratios))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", choices=list(TUNED_SETTINGS), help="default: all")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--seeds", type=int, default=6, help="the number of seeds, at least 2")
    parser.add_argument("--cache", type=Path, help="a directory for the baselines' results")
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error(f"--seeds must be at least 2 for an interval, got {args.seeds}")
    for world in args.worlds or TUNED_SETTINGS:
        results = [
            {"unbait": [run_unbait(world, seed)], **run_baselines(world, seed, args.cache)}
            for seed in range(args.seed, args.seed + args.seeds)
        ]
        print_rows([{"world": world, **row} for row in summarize_with_margins(results)], "table")


if __name__ == "__main__":
    main()
