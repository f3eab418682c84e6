from dataclasses import replace

import numpy as np

from unbait.evaluation.simulation.episode import simulate_batch
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.stream.events.context import hash_context


def test_request_finds_history_and_layout_of_its_previous_page():
    site = build_world(replace(WORLDS["news"], exposures=600, items=40, live=40, anonymous=1), seed=0)
    policy, batch = InProcessPolicy(site, TrainingOptions(), RankingOptions()), next(site.generate_batches())
    simulate_batch(policy, batch)
    facts = policy.service.facts
    for request in policy.build_requests(batch):
        history = policy.service.histories.get_history(request.user, request.session)
        assert np.count_nonzero(history["kind"] == EXPOSURE) == site.slot_count
        layouts = facts["layout"][(facts["user"] == request.session) & (facts["kind"] == EXPOSURE)]
        assert set(layouts.tolist()) == {hash_context(request.context).layout_key}
