"""unbait against the baselines in closed loop.

torch rounds differently on each instruction set, and the closed loop amplifies one changed list, so even a
fixed seed is a random sample on another machine. Comments give the mean of 12 seeds ± the standard deviation
of one seed. Each bound is more than three standard errors from that mean.
"""

import json
from dataclasses import replace

import pytest

from unbait.evaluation.simulation.comparison import summarize_episodes
from unbait.evaluation.simulation.episode import EpisodeMetrics, run_episode
from unbait.evaluation.simulation.policies.baselines import build_baseline_policies
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.models.device import limit_threads
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.ranking.ranker import RankingOptions

SMALL_WORLD = {"exposures": 40_000, "items": 160, "live": 80, "users": 60}
TRAINING_INTERVAL = 10_000


def compare_with_baselines(world_name, baseline_names, seed_count):
    """Returns the rows of `unbait simulate` by policy. Only `baseline_names` run, which saves time."""
    limit_threads(SMALL_WORLD["exposures"])
    results = []
    for seed in range(seed_count):
        site = build_world(replace(WORLDS[world_name], **SMALL_WORLD), seed)
        baselines = build_baseline_policies(site)
        policies = {name: baselines[name] for name in baseline_names}
        policies["unbait"] = [InProcessPolicy(site, TrainingOptions(), RankingOptions(), TRAINING_INTERVAL)]
        results.append({name: list(map(run_episode, settings)) for name, settings in policies.items()})
    return {row["policy"]: row for row in summarize_episodes(results)}


def test_with_satisfaction_unbait_beats_baselines_but_not_oracle():
    baseline_names = [
        "Wilson on clicks",
        "Thompson on clicks",
        "Thompson on satisfied",
        "narrow Thompson on satisfied",
        "oracle",
    ]
    rows = compare_with_baselines("bait", baseline_names, seed_count=3)
    assert rows["Wilson on clicks"]["unbait_ratio"] > 1.3  # 2.22 ± 0.50
    assert rows["Thompson on satisfied"]["unbait_ratio"] > 1.09  # 1.29 ± 0.11
    assert rows["narrow Thompson on satisfied"]["unbait_ratio"] > 1.03  # 1.18 ± 0.08
    assert rows["oracle"]["unbait_ratio"] < 1  # 0.70 ± 0.04
    assert rows["unbait"]["bait_share"] / rows["Thompson on clicks"]["bait_share"] < 0.5  # 0.27 ± 0.13


def test_with_clicks_only_unbait_shows_less_bait_and_satisfies_more():
    rows = compare_with_baselines("clicks-only", ["Thompson on clicks"], seed_count=4)
    assert rows["Thompson on clicks"]["unbait_ratio"] > 1.04  # 1.42 ± 0.25
    assert rows["unbait"]["bait_share"] / rows["Thompson on clicks"]["bait_share"] < 0.85  # 0.69 ± 0.08


def test_without_bait_unbait_matches_every_baseline(run_cli):
    flags = [f"--set={name}={value}" for name, value in SMALL_WORLD.items()]
    rows = json.loads(run_cli("simulate", "no-bait", *flags, "--trainings=4", "--format=json"))
    ratios = [row["unbait_ratio"] for row in rows if row["policy"] not in ("unbait", "oracle")]
    assert min(ratios) > 0.98  # 1.24 ± 0.07


def test_summary_uses_setting_with_best_mean_over_seeds():
    def make_results(*satisfied_clicks):
        return [EpisodeMetrics(value, clicks=2 * value, bait_share=0.1) for value in satisfied_clicks]

    results = [
        {"unbait": make_results(6), "baseline": make_results(3, 2)},
        {"unbait": make_results(6), "baseline": make_results(1, 6)},
    ]
    assert summarize_episodes(results)[1] == pytest.approx(
        {
            "policy": "baseline",
            "satisfied": 4,
            "clicks": 8,
            "bait_share": 0.1,
            "unbait_ratio": 2,
            "lowest_ratio": 1,
            "highest_ratio": 3,
        }
    )
