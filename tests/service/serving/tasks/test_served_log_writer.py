import asyncio
import json

import numpy as np
import pytest

from unbait.scoring.arrays import select_top_indexes
from unbait.scoring.ranking.thompson_sampling import ScoredOrder, ThompsonSample, TrialLifts
from unbait.service.serving.ranking.query import RankedList
from unbait.service.serving.tasks.served_log_writer import ServedLogWriter
from unbait.stream.repositories.serving.served_lists import ServedListHeader

HEADER = {"feed": "default", "ranking": "r", "model": None, "by": "score", "timestamp": 1.5}


def write_and_read_back(store, ranked):
    async def write_list():
        writer.enqueue_list(ServedListHeader(**HEADER), ranked)
        await writer.flush()

    writer = ServedLogWriter(store, 60)
    asyncio.run(write_list())
    return json.loads(b"".join(writer.read_json_lines()))


@pytest.mark.parametrize(
    ("candidate_count", "n"), [(1, 1), (3, 1), (100, 100), (128, 10), (129, 10), (500, 500)]
)
@pytest.mark.parametrize("has_lifts", [False, True])
def test_logged_list_has_propensities_of_its_sample(fake_store, candidate_count, n, has_lifts):
    mean, noise = np.random.default_rng(0).standard_normal((2, candidate_count), np.float32)
    stddev = np.full(candidate_count, 0.3, np.float32)
    value = mean + stddev * noise
    order = select_top_indexes(value, candidate_count)
    item_ids = [f"i{row}" for row in order[:n]]
    lifts = TrialLifts(order[:1], np.array([0.25]), np.array([2.0])) if has_lifts else None
    sample = ThompsonSample(mean, stddev, value, order, lifts)

    line = write_and_read_back(fake_store, RankedList(item_ids, order[:n], np.exp(value[order[:n]]), sample))

    assert [item["id"] for item in line["items"]] == item_ids[:100]
    expected = sample._replace(selected=order[: min(n, 100)]).compute_propensities()
    assert [item["propensity"] for item in line["items"]] == pytest.approx(expected, rel=1e-4)


def test_deterministic_list_has_propensity_one(fake_store):
    scored = ScoredOrder(np.zeros(1, int), np.ones(1))
    ranked = RankedList(["a"], scored.order, scored.scores, scored.propensity_source)
    assert write_and_read_back(fake_store, ranked) == HEADER | {"items": [{"id": "a", "propensity": 1}]}
