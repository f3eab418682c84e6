import numpy as np
import pytest
import torch

from unbait.evaluation.paper import neighbors
from unbait.evaluation.paper.baselines import MethodConfig
from unbait.evaluation.paper.protocol import PaperProtocol
from unbait.models.training.context import TrainingContext, TrainingOptions
from unbait.scoring.outcomes import OUTCOME


@pytest.fixture(scope="module")
def protocol():
    """Each of 60 users clicks 10 of the 15 items whose index has their own parity."""
    rng, users = np.random.default_rng(0), np.arange(60)
    outcomes = np.zeros(600, OUTCOME)
    outcomes["user"], outcomes["clicks"] = users.repeat(10) + 1, 1
    outcomes["item"] = np.concatenate([2 * rng.permutation(15)[:10] + user % 2 for user in users]) + 1
    fields = {key: {"title": f"Story number {key % 3}"} for key in range(1, 31)}
    return PaperProtocol(TrainingContext(outcomes, fields, {}, TrainingOptions("cpu")))


def test_neighbors_are_the_most_similar_other_items(protocol, monkeypatch):
    monkeypatch.setattr(neighbors, "NEIGHBOR_COUNT", 3)
    monkeypatch.setattr(neighbors, "SIMILARITIES_PER_BLOCK", 200)
    weights = neighbors.find_neighbors(protocol.training, 30).toarray()
    clicks = protocol.validation.excluded.toarray()
    clicks /= np.linalg.norm(clicks, axis=0)
    nearest = np.sort(clicks.T @ clicks * (1 - np.eye(30)))[:, -3:]
    assert np.sort(weights)[:, -3:] == pytest.approx(nearest / nearest.sum(axis=1, keepdims=True))
    assert not weights.diagonal().any() and not weights[::2, 1::2].any()


def test_cr_with_neighbor_features_ranks_the_users_own_items_first(protocol):
    config = MethodConfig(alpha=1.0, effect="total", uses_neighbor_features=True)
    users, top_items = protocol.test.users, protocol.rank_items(config, protocol.test)
    assert (top_items[:, :5] % 2 == (users[:, None] - 1) % 2).all()
    retriever, pairs = protocol.get_retriever(config), torch.arange(30)
    expected = retriever.compute_scores(pairs).diagonal()
    torch.testing.assert_close(retriever.compute_pair_scores(pairs, pairs), expected)
