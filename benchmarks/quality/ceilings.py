"""Decomposes unbait's gap to the oracle on the magazine, by replacing one factor of the score with the truth.

No real policy has this information, so each row is an upper bound on the gain from estimating that factor.

python -m benchmarks.quality.ceilings [CASE…] [--seed N] [--seeds N] [--exposures N]
"""

import argparse

import numpy as np

from benchmarks.quality.magazine_cases import parse_case_arguments, run_cases
from unbait.evaluation.in_memory.service import ListRequest
from unbait.evaluation.simulation.comparison import run_with_baselines
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.magazine import build_magazine
from unbait.evaluation.simulation.visits import Slates
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.ranking.ranker import RankingOptions


class PartialOraclePolicy(InProcessPolicy):
    """Ranks by an item's value to the average user, times this user's preference relative to the average."""

    def __init__(self, site, true_item_values=False, true_preferences=False):
        super().__init__(site, TrainingOptions(), RankingOptions())
        self.true_item_values, self.true_preferences = true_item_values, true_preferences

    def select_slates(self, batch):
        items = batch.active_items

        def compute_scores(request, rng=None):
            return self.service.score_items(self.item_keys[items], request, rng)

        all_users = batch._replace(users=np.arange(len(self.site.user_ids)))
        true_values = np.prod(self.site.visitor_model.compute_probabilities(all_users, items), axis=0)
        mean_values = true_values.mean(axis=0)
        if self.true_item_values:
            item_values = mean_values
        else:
            item_values = np.array([compute_scores(ListRequest(), self.rng) for _ in batch.users])
        if self.true_preferences:
            preferences = true_values[batch.users] / mean_values
        else:
            personal_scores = np.array([compute_scores(request) for request in self.build_requests(batch)])
            preferences = personal_scores / compute_scores(ListRequest())
        return Slates(items[np.argsort(-item_values * preferences)[:, : self.site.slot_count]])


def run_seed(config, seed):
    site = build_magazine(config, seed)
    policies = {
        "unbait": PartialOraclePolicy(site),
        "true item values": PartialOraclePolicy(site, true_item_values=True),
        "true user preferences": PartialOraclePolicy(site, true_preferences=True),
    }
    return run_with_baselines(site, policies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    run_cases(parse_case_arguments(parser, default_seed=200, default_seed_count=6), run_seed)


if __name__ == "__main__":
    main()
