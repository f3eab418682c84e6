"""What each part of exploration is worth: satisfied clicks with one part changed, over those by default.

With `--counters-only` nothing is trained, and an episode is several times as fast.

python -m benchmarks.quality.exploration [WORLD…] [--seed N] [--seeds N] [--scale SHARE] [--counters-only]
"""

import argparse
import math
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.figures import print_heading, print_row
from tests.support.synthetic_logs import make_facts
from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.evaluation.simulation.visits import Slates
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.counters import COUNTER, accumulate_facts
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.ranking import exploration
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions

VARIANTS = {
    "no-trials": ({"trial_share": 0}, {}),
    "no-optimism": ({}, {"OPTIMISM_STDDEVS": 0}),
    "no-exploration": ({"exploration": 0}, {}),
    "whole-posterior": ({"exploration": 1}, {"OPTIMISM_STDDEVS": 0}),
}
"""By name, the fields of `RankingOptions` and the constants of exploration.py that differ."""


class CounterPolicy(RankingPolicy):
    """The ranker without a model. Responses count at once, and five visits share each list."""

    def __init__(self, site, options):
        super().__init__(site)
        self._options, self._rng = options, np.random.default_rng(site.seed)
        self._keys = np.arange(1, len(site.catalog) + 1, dtype=np.uint64)
        self._counters = np.zeros(len(site.catalog), COUNTER)

    def select_slates(self, batch):
        active, visit_count = batch.active_items, len(batch.users)
        is_eligible = np.ones(len(active), bool)
        ranker = FeedRanker(
            self._keys[active], self._counters[active], None, is_eligible, None, self._options
        )
        lists = [
            ranker.select_top(self.site.slot_count, None, self._rng).order for _ in range(0, visit_count, 5)
        ]
        return Slates(active[np.repeat(lists, 5, axis=0)[:visit_count]])

    def observe_responses(self, batch, slates, responses):
        visits, positions = np.nonzero(slates.items >= 0)
        exposures = make_facts(
            EXPOSURE, slates.items.ravel(), time=batch.timestamps[visits], position=positions + 1
        )
        clicks, satisfactions = (exposures[mask.ravel()] for mask in (responses.clicked, responses.satisfied))
        clicks["kind"], satisfactions["kind"] = CLICK, SATISFACTION
        facts = np.concatenate([exposures, clicks, satisfactions])
        rows, indexes = np.unique(facts["item"], return_inverse=True)
        counters = self._counters[rows]
        accumulate_facts(counters, indexes, facts, self._options.half_life)
        self._counters[rows] = counters


def measure_satisfied_clicks(site, has_model, options, constants):
    options = RankingOptions(**options)
    policy = InProcessPolicy(site, TrainingOptions(), options) if has_model else CounterPolicy(site, options)
    with patch.dict(vars(exploration), constants):
        return run_episode(policy).satisfied_clicks


def scale_world(config, scale):
    """Scale the traffic, the items and the users together, so that each item gets the same exposures."""
    names = "exposures", "items", "live", "users"
    return replace(config, **{name: int(getattr(config, name) * scale) for name in names})


def format_mean(ratios):
    return f"{np.mean(ratios):.3f} ± {np.std(ratios, ddof=1) / math.sqrt(np.size(ratios)):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=["bait", "blind", "news", "shop"], metavar="WORLD")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="at least 2")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--counters-only", action="store_true")
    args = parser.parse_args()
    print_heading("Ratio to the default, with its standard error", "World", *args.variants)
    all_ratios = []
    for world in args.worlds:
        ratios = []
        for seed in range(args.seed, args.seed + args.seeds):
            site = build_world(scale_world(WORLDS[world], args.scale), seed)
            measure = partial(measure_satisfied_clicks, site, not args.counters_only)
            default = measure({}, {})
            ratios.append([measure(*VARIANTS[name]) / default for name in args.variants])
        print_row(world, *map(format_mean, np.transpose(ratios)))
        all_ratios += ratios
    print_row("All", *map(format_mean, np.transpose(all_ratios)))


if __name__ == "__main__":
    main()
