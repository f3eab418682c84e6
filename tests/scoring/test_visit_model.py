"""The closed-form posterior of the visit model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from unbait.scoring.model import ModelArtifact
from unbait.scoring.visit_model import EMBEDDING_SIZE, Evidence, VisitModel, VisitWeights


def make_evidence(embeddings, observed, expected):
    observed, expected = np.asarray(observed, float), np.asarray(expected, float)
    return Evidence(embeddings, observed, expected, observed - expected)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 150), st.integers(0, 1000))
def test_preferences_equal_the_gaussian_process_posterior(item_count, seed):
    rng = np.random.default_rng(seed)
    embeddings = rng.normal(0, 1 / 8, (item_count, EMBEDDING_SIZE))
    evidence = make_evidence(embeddings, rng.random(item_count) < 0.2, rng.uniform(0.01, 0.5, item_count))
    weights = VisitWeights(variance=2.0, activity_variance=0.7, observed_curvature=0.25)
    noise = 1 / (0.25 * evidence.observed + 0.75 * evidence.expected)
    kernel = 2.0 * embeddings @ embeddings.T + 0.7 + np.diag(noise)
    expected = 2.0 * embeddings.T @ np.linalg.solve(kernel, evidence.residuals * noise)
    np.testing.assert_allclose(VisitModel(weights).infer_preferences(evidence), expected, atol=1e-4)


@pytest.mark.parametrize(("clicks", "expected_clicks"), [(1, 0.1), (6, 0.5), (0, 2), (10, 2)])
def test_one_step_is_close_to_the_poisson_posterior_mode(clicks, expected_clicks):
    model = VisitModel(VisitWeights(activity_variance=0))
    evidence = make_evidence(np.eye(1, EMBEDDING_SIZE), [clicks], [expected_clicks])
    mode = brentq(lambda w: clicks - expected_clicks * np.exp(w) - w, -5, 5)
    assert model.infer_preferences(evidence)[0] == pytest.approx(mode, rel=0.3)


def test_padded_batch_equals_each_visitor_alone():
    embeddings = np.random.default_rng(0).normal(0, 1 / 8, (2, 3, EMBEDDING_SIZE))
    batch = make_evidence(embeddings, [[1, 0, 1], [1, 0, 0]], [[0.2, 0.3, 0], [0.1, 0.4, 0]])
    alone = make_evidence(embeddings[1, :2], [1, 0], [0.1, 0.4])
    model = VisitModel()
    np.testing.assert_allclose(model.infer_preferences(batch)[1], model.infer_preferences(alone), atol=1e-6)


def test_visit_model_survives_the_model_header():
    visits = VisitModel(VisitWeights(gain=1.5), np.linspace(0, 1, 64), {2**63 + 1: np.full(64, 0.25)})
    model = ModelArtifact(np.zeros(9 + 6 + 64), np.ones(3), visits=visits, embedding_size=64)
    restored = ModelArtifact.from_header(model.encode_header())
    assert (restored.rank, restored.embedding_columns.start) == (2, 15)
    assert restored.visits.weights == visits.weights
    np.testing.assert_allclose(restored.visits.embedding_variances, visits.embedding_variances, rtol=1e-6)
    np.testing.assert_array_equal(restored.visits.context_vectors[2**63 + 1], 0.25)
