from dataclasses import replace

import numpy as np
import pytest

from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.baselines import build_baseline_policies
from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.sites.magazine import MagazineConfig, build_magazine
from unbait.evaluation.simulation.sites.worlds import WORLDS, WorldConfig, build_world
from unbait.evaluation.simulation.visits import NO_ITEM, Slates


class FixedListPolicy(RankingPolicy):
    def __init__(self, site, items):
        super().__init__(site)
        self.items, self.responses = items, []

    def select_slates(self, batch):
        return Slates(np.tile(self.items, (len(batch.users), 1)))

    def observe_responses(self, batch, slates, responses):
        self.responses.append(responses)


def test_expected_metrics_match_sampled_responses():
    site = build_world(
        WorldConfig(exposures=80_000, items=20, live=20, slots=4, bait=0.5, appeal=0.5), seed=0
    )
    bait_items, other_items = np.flatnonzero(site.catalog.is_bait), np.flatnonzero(~site.catalog.is_bait)
    policy = FixedListPolicy(site, [bait_items[0], NO_ITEM, *other_items[:2]])
    metrics = run_episode(policy)
    clicked, satisfied = np.concatenate(policy.responses, axis=1)
    assert not clicked[:, 1].any()
    assert clicked.sum(axis=1).mean() == pytest.approx(metrics.clicks, abs=0.02)
    assert satisfied.sum(axis=1).mean() == pytest.approx(metrics.satisfied_clicks, abs=0.015)
    assert metrics.bait_share == 0.25


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        (
            build_world(WorldConfig(exposures=2000, items=40, live=20, users=30, drift=0.4), seed=7),
            (0.218578816528995, 0.6461877183730568, 0.254),
        ),
        (
            build_magazine(MagazineConfig(exposure_count=2000), seed=7),
            (0.18587836507993202, 0.4042888795564839, 0.2335),
        ),
    ],
    ids=["world", "magazine"],
)
def test_seeded_episode_is_stable(site, expected):
    """The published results name their seeds, so a seed must keep its site, traffic and responses."""
    assert run_episode(build_baseline_policies(site)["Thompson on satisfied"][0]) == pytest.approx(expected)


@pytest.mark.parametrize(("world_name", "expected"), [("bait", True), ("clicks-only", False)])
def test_baselines_use_satisfaction_only_if_site_reports_it(world_name, expected):
    site = build_world(replace(WORLDS[world_name], items=20, live=20), seed=0)
    assert any(name.endswith("on satisfied") for name in build_baseline_policies(site)) == expected
