"""Measures what each constant of the posterior is worth, by turning it off.

unbait runs unchanged in closed loop. Every few batches, each variant ranks the same visits from the same
counters and model, without exploration, and the simulator gives the lists' expected satisfied clicks. The
comparison is paired, so it is precise, but it leaves out what a variant's own lists would have taught.

python -m benchmarks.quality.ablations [WORLD…] [--seed N] [--seeds N]
"""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from unbait.evaluation.in_memory.feed import InMemoryFeed
from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.effects.age import FLAT_AGE_WEIGHTS
from unbait.scoring.effects.repeats import REPEAT_LEVEL_COUNT
from unbait.scoring.ranking import change_detection, posterior, satisfaction_weight
from unbait.scoring.ranking.ranker import RankingOptions

SCALE = 0.25
"""Each world runs with this share of its exposures, items, users and hours."""
BATCH_STRIDE = 17


def remove_effect(**defaults):
    def edit(model):
        effects = {feed: replace(each, **defaults) for feed, each in model.feed_effects.items()}
        return replace(model, feed_effects=effects)

    return edit


def remove_repeats(model):
    ones = np.ones(REPEAT_LEVEL_COUNT, np.float32)
    model = replace(model, visits=replace(model.visits, repeat_corrections=ones))
    return remove_effect(repeat_factors=ones)(model)


PATCHES = {
    "headline attribution": patch.object(posterior, "HEADLINE_ATTRIBUTION_RATE", 0),
    "residual discount": patch.object(
        posterior,
        "compute_residual_shares",
        lambda feed, pull, weight: posterior.ResidualShares(*np.ones((2, len(pull)), np.float32)),
    ),
    "lower bound": patch.object(posterior, "LOWER_BOUND_STDDEVS", 0),
    "low-count penalty": patch.object(posterior, "compute_low_count_penalty", lambda rate, *_: 0 * rate),
    "change detection": patch.object(change_detection, "CHANGE_Z", 1e6),
    "gradual satisfaction weight": patch.object(satisfaction_weight, "HALF_WEIGHT_SATISFACTIONS", 1e-3),
}
MODEL_EDITS = {
    "content prior": lambda model: replace(model, kept_pull=0.0),
    "age": remove_effect(age_weights=FLAT_AGE_WEIGHTS),
    "repeats": remove_repeats,
    "fitted forgetting": remove_effect(lifetime_weight=0.0, recent_weight=0.0),
}
VARIANTS = ["unchanged", *PATCHES, *MODEL_EDITS]


class AblationPolicy(InProcessPolicy):
    def __init__(self, site):
        super().__init__(site, TrainingOptions("cpu"), RankingOptions(), training_interval=10_000)
        self.satisfied_clicks = np.zeros(len(VARIANTS))

    def select_slates(self, batch):
        if self.service.model and batch.number % BATCH_STRIDE == 0:
            model, rng, self.rng = self.service.model, self.rng, None
            for index, name in enumerate(VARIANTS):
                with PATCHES.get(name, nullcontext()):
                    self._serve_model(MODEL_EDITS.get(name, replace)(model), batch)
                    probabilities = self.site.compute_slate_probabilities(batch, super().select_slates(batch))
                self.satisfied_clicks[index] += np.prod(probabilities, axis=0).sum()
            self._serve_model(model, batch)
            self.rng = rng
        return super().select_slates(batch)

    def _serve_model(self, model, batch):
        self.service.model = model
        self.service.add_events([], float(batch.timestamps[0]))
        with patch.object(InMemoryFeed, "_is_rebuild_due", return_value=True):
            self.service.get_ranker()


def measure_gains(world, seed):
    """Return by ablation the log of the unchanged policy's satisfied clicks over the variant's."""
    config = WORLDS[world]
    sizes = {name: int(getattr(config, name) * SCALE) for name in ("exposures", "items", "users", "hours")}
    policy = AblationPolicy(
        build_world(replace(config, **sizes, live=min(config.live, sizes["items"])), seed)
    )
    run_episode(policy)
    return np.log(policy.satisfied_clicks[0] / policy.satisfied_clicks[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=["news", "drift", "clicks-only"])
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    for world in arguments.worlds:
        seeds = range(arguments.seed, arguments.seed + arguments.seeds)
        gains = 100 * np.array([measure_gains(world, seed) for seed in seeds])
        errors = gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
        for name, mean, error in zip(VARIANTS[1:], gains.mean(axis=0), errors, strict=True):
            print(f"{world:14}{name:30}{mean:+6.1f}% ± {error:.1f}", flush=True)


if __name__ == "__main__":
    main()
