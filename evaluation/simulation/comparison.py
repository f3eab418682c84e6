"""Compares unbait with the baseline policies over several seeds."""

from collections.abc import Mapping, Sequence

import numpy as np

from unbait.evaluation.metrics import ResultRow
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.ranking.ranker import RankingOptions

from .episode import EpisodeMetrics, run_episode
from .policies.baselines import build_baseline_policies
from .policies.in_process import TRAINING_INTERVAL, EventSink, InProcessPolicy
from .policy import RankingPolicy
from .site import SimulatedSite
from .sites.world_config import WorldConfig
from .sites.worlds import build_world

SeedResults = dict[str, list[EpisodeMetrics]]
"""For one seed: by policy name, the metrics of each of its hyperparameter settings."""


def compare_policies(
    config: WorldConfig,
    seeds: range,
    training_options: TrainingOptions,
    ranking_options: RankingOptions,
    training_interval: int = TRAINING_INTERVAL,
    event_sink: EventSink | None = None,
) -> list[ResultRow]:
    """Return one row for each policy on the world `config`, averaged over `seeds`.

    unbait trains every `training_interval` exposures. `event_sink` receives its events for the first seed.
    """
    results = []
    for seed in seeds:
        site = build_world(config, seed)
        sink = event_sink if seed == seeds[0] else None
        policy = InProcessPolicy(site, training_options, ranking_options, training_interval, sink)
        results.append(run_with_baselines(site, {"unbait": policy}))
    return summarize_episodes(results)


def run_with_baselines(site: SimulatedSite, policies: Mapping[str, RankingPolicy]) -> SeedResults:
    """Run one episode on `site` for each of `policies`, and one for each setting of each baseline."""
    results = {name: [run_episode(policy)] for name, policy in policies.items()}
    for name, settings in build_baseline_policies(site).items():
        results[name] = [run_episode(policy) for policy in settings]
    return results


def summarize_episodes(results: Sequence[SeedResults]) -> list[ResultRow]:
    """Return one row for each policy, at the setting with the most satisfied clicks over all seeds.

    The ratios divide the satisfied clicks of the policy named "unbait" by the row's, seed by seed.
    """
    unbait_satisfied = np.array([result["unbait"][0].satisfied_clicks for result in results])
    rows: list[ResultRow] = []
    for name in results[0]:
        metrics = np.array([result[name] for result in results])  # [seed, setting, metric]
        best_setting = metrics[..., 0].mean(axis=0).argmax()
        satisfied, clicks, bait_share = metrics[:, best_setting].T
        ratios = unbait_satisfied / satisfied
        rows.append(
            {
                "policy": name,
                "satisfied": float(satisfied.mean()),
                "clicks": float(clicks.mean()),
                "bait_share": float(bait_share.mean()),
                "unbait_ratio": float(ratios.mean()),
                "lowest_ratio": float(ratios.min()),
                "highest_ratio": float(ratios.max()),
            }
        )
    return rows
