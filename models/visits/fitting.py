"""Fits the item embedding and the visit model, and adds them to a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbait.models.features.encoder import EmbeddingEncoder
from unbait.models.features.item_embedder import ItemEmbedder
from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.model import GATE_LOGIT, HEADLINE_LOGIT, EmbeddingTable, ModelArtifact
from unbait.scoring.ranking.score import ITEM_TERM, SATISFACTION_TERM, apply_gate
from unbait.scoring.statistics.logistic import logit, sigmoid
from unbait.scoring.visit_model import EMBEDDING_SIZE, VisitModel, VisitWeights

from .context_vectors import fit_context_vectors
from .embedding import LinearEmbedding, correct_embedding, measure_prediction
from .item_features import MIN_CONTENT_VARIANCE, KernelFeatures, select_kernel_features
from .responses import (
    ResidualMatrices,
    Responses,
    build_residual_matrices,
    describe_responses,
    sample_visitors,
)
from .visit_weights import ReplayLog, fit_visit_weights

ITEM_VARIANCE = 0.3
"""The prior variance of the part of a preference for an item that its fields cannot explain."""
WIDE_ITEM_VARIANCE, WIDE_STEPS, MIN_WIDE_GAIN = 4.0, 4, 3.0
"""See `_fit_co_clicks`."""
MIN_HEADLINE_VARIANCE = 0.05
"""Headline logits with less variance than this are mostly noise, and are left in the embedding."""


class VisitTrainingData(NamedTuple):
    """The outcomes in time order, and the features of the items of the model that was trained on them."""

    outcomes: Records
    item_index: Ints
    """Each outcome's row in `item_features` and in the model's `items`."""
    outcome_weights: Floats
    """Each outcome's factor for position, age and repeats."""
    item_features: csr_array
    is_exposure_column: Mask
    contexts: Mapping[int, Keys]


def fit_visit_model(
    data: VisitTrainingData,
    model: ModelArtifact,
    encoder: EmbeddingEncoder,
    validated: ModelArtifact | None,
    split: int,
    seed: int,
) -> tuple[VisitModel, ItemEmbedder]:
    """`validated` was trained only on the outcomes before the index `split`. The rest fit `VisitWeights`."""
    rng, item_count = np.random.default_rng(seed), len(model.items.keys)
    all_responses = describe_responses(data.outcomes, data.item_index, data.outcome_weights, model)
    rows, visitors = sample_visitors(data.outcomes)
    responses, is_older = all_responses.select_rows(rows), rows < split
    older = build_residual_matrices(responses.select_rows(is_older), visitors[is_older], item_count, rng)
    complete = build_residual_matrices(responses, visitors, item_count, rng)
    vectorizer = encoder.item_projection.vectorizer
    kernel = select_kernel_features(vectorizer, data.item_features, data.is_exposure_column, complete, rng)
    # Half of the weight is by traffic, and half is uniform.
    traffic = np.bincount(data.item_index, all_responses.expected_clicks + all_responses.clicks, item_count)
    item_weights = ((traffic / traffic.sum() + 1 / item_count) / 2).astype(np.float32)
    prior = kernel.compute_prior_vectors(item_weights, rng)

    newer = build_residual_matrices(responses.select_rows(~is_older), visitors[~is_older], item_count, rng)
    embedding, item_variance = _fit_co_clicks(kernel, prior, older, newer, rng)
    visits, _, embeddings = _finish_embedding(kernel, prior, embedding, model, item_weights)
    _, context_log_factors = fit_context_vectors(data.outcomes, all_responses, data.contexts, embeddings)
    outcomes = data.outcomes.take(rows)
    responses, has_user_vector = _apply_user_vectors(responses, outcomes, validated)
    log = ReplayLog(outcomes, responses, visitors, has_user_vector, ~is_older, context_log_factors[rows])
    fitted = fit_visit_weights(visits, log, embeddings, rng)

    embedding = correct_embedding(kernel.matrix, prior, embedding, item_variance, complete)
    visits, embedder, embeddings = _finish_embedding(kernel, prior, embedding, model, item_weights)
    context_vectors, _ = fit_context_vectors(data.outcomes, all_responses, data.contexts, embeddings)
    return replace(
        fitted, embedding_variances=visits.embedding_variances, context_vectors=context_vectors
    ), embedder


def add_visit_model(
    model: ModelArtifact,
    encoder: EmbeddingEncoder,
    item_features: csr_array,
    visits: VisitModel,
    embedder: ItemEmbedder,
) -> tuple[ModelArtifact, EmbeddingEncoder]:
    """Append an embedding to each vector of `model.items`, whose features are the rows of `item_features`.

    `visits` and `embedder` may be those of an earlier training.
    """
    projection, items = encoder.item_projection, model.items
    weights = embedder.build_weights(projection.vectorizer, projection.weights[:, HEADLINE_LOGIT])
    embeddings = item_features @ weights + embedder.get_offsets(items.keys)
    model = replace(
        model,
        visits=visits,
        embedding_size=EMBEDDING_SIZE,
        items=EmbeddingTable(items.keys, np.hstack([items.values, embeddings], dtype=np.float32)),
        reference=np.append(model.reference, embeddings.mean(axis=0)),
    )
    return model, replace(encoder, embedder=embedder)


def _fit_co_clicks(
    kernel: KernelFeatures,
    prior: Floats,
    older: ResidualMatrices,
    newer: ResidualMatrices,
    rng: np.random.Generator,
) -> tuple[LinearEmbedding, float]:
    """Return the embedding as corrected by `older`, and the prior variance of the items' own vectors.

    Where fields explain preferences, more than one step overfits. Elsewhere co-clicks get a wide prior and
    several steps, if that predicts `newer` clearly better.
    """
    features = kernel.matrix
    # Without noise to start from, a dimension that no field uses would have no gradient.
    noise = rng.standard_normal((features.shape[0], EMBEDDING_SIZE), np.float32)
    start = LinearEmbedding(prior, noise * (ITEM_VARIANCE / EMBEDDING_SIZE) ** 0.5)
    narrow, wide = correct_embedding(features, prior, start, ITEM_VARIANCE, older), start
    if kernel.variance < MIN_CONTENT_VARIANCE:
        for _ in range(WIDE_STEPS):
            wide = correct_embedding(features, prior, wide, WIDE_ITEM_VARIANCE, older)
        gains = [measure_prediction(each.embed_items(features), newer) for each in (narrow, wide)]
        if gains[1] > gains[0] + MIN_WIDE_GAIN:
            return wide, WIDE_ITEM_VARIANCE
    return narrow, ITEM_VARIANCE


def _finish_embedding(
    kernel: KernelFeatures,
    prior: Floats,
    embedding: LinearEmbedding,
    model: ModelArtifact,
    item_weights: Floats,
) -> tuple[VisitModel, ItemEmbedder, Floats]:
    """Remove the headline's pull, center, rotate to principal axes and scale to a mean squared norm of 1.

    Words, numbers and co-clicks can make clickbait similar to other clickbait, so what they contribute is
    made uncorrelated with the headline logit. Categories are exempt: a topic may have catchy headlines.
    """
    embeddings = embedding.embed_items(kernel.matrix)
    biased = embeddings - kernel.matrix @ (prior * kernel.is_category_column[:, None])
    headline_logits = model.items.values[:, HEADLINE_LOGIT]
    centered_logits = headline_logits - item_weights @ headline_logits
    headline_variance = item_weights @ np.square(centered_logits) + MIN_HEADLINE_VARIANCE
    slopes = (item_weights * centered_logits) @ biased / headline_variance
    embeddings = embeddings - np.outer(headline_logits, slopes)
    mean = item_weights @ embeddings
    embeddings -= mean

    variances, axes = np.linalg.eigh(embeddings.T @ (embeddings * item_weights[:, None]))
    variance = max(float(variances.sum()), 1e-3)
    transform = axes[:, ::-1] / variance**0.5
    has_vector = embedding.item_vectors.any(axis=1)
    embedder = ItemEmbedder(
        kernel.split_by_group(embedding.feature_vectors @ transform),
        EmbeddingTable(model.items.keys[has_vector], embedding.item_vectors[has_vector] @ transform),
        mean @ transform,
        slopes @ transform,
    )
    visits = VisitModel(VisitWeights(variance), np.maximum(variances[::-1], 0) / variance)
    return visits, embedder, embeddings @ transform


def _apply_user_vectors(
    responses: Responses, outcomes: Records, model: ModelArtifact | None
) -> tuple[Responses, Mask]:
    """Return `responses` as the user vectors of `model` expect them, and which outcomes have one."""
    if model is None:
        return responses, np.zeros(len(outcomes), bool)
    users = model.users.get_rows(outcomes["user"], np.zeros(2 * model.rank))[:, : model.rank]
    items = model.items.get_rows(outcomes["item"], model.reference) - model.reference
    logits = np.matvec(items[:, model.factor_columns].reshape(-1, 3, model.rank), users)
    odds_ratios = np.exp(np.clip(apply_gate(logits[:, ITEM_TERM], model.reference[GATE_LOGIT]), -5, 5))
    clicks, rates = responses.expected_clicks, responses.satisfaction_rates
    personal = responses._replace(
        expected_clicks=clicks * odds_ratios / (1 + np.minimum(clicks, 1) * (odds_ratios - 1)),
        satisfaction_rates=np.where(rates < 1, sigmoid(logit(rates) + logits[:, SATISFACTION_TERM]), 1),
    )
    return personal, users.any(axis=1)
