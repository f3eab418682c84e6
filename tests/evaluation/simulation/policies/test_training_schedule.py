from dataclasses import replace

import pytest

from unbait.evaluation.simulation.policies.training_schedule import TrainingSchedule
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world


@pytest.mark.parametrize(
    ("world_name", "expected"),
    [("bait", [20_000, 40_000, 60_000]), ("news", [2_500, 5_000, 10_000, 20_000, 40_000, 60_000])],
)
def test_only_site_with_ageing_gets_early_trainings(world_name, expected):
    site = build_world(replace(WORLDS[world_name], items=40, live=40), seed=0)
    schedule, training_counts = TrainingSchedule(site, 20_000), []
    for exposure_count in range(500, 60_001, 500):
        schedule.add_exposures(500)
        if schedule.claim_training():
            training_counts.append(exposure_count)
    assert training_counts == expected
