"""A fitted network as a model that can be validated and served."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbait.models.data.headline_effects import move_story_weights_to_residuals
from unbait.models.features.encoder import EmbeddingEncoder, FieldProjection
from unbait.models.network.cr import CounterfactualNetwork
from unbait.scoring.arrays import Floats
from unbait.scoring.model import (
    AUDIENCE_CLICK_BIAS,
    AUDIENCE_SATISFACTION_BIAS,
    GATE_LOGIT,
    HEADLINE_LOGIT,
    SATISFACTION_LOGIT,
    SATISFACTION_RESIDUAL,
    CausalEffect,
    EmbeddingTable,
    ModelArtifact,
)
from unbait.scoring.ranking.satisfaction_weight import (
    compute_satisfaction_scale,
    compute_satisfaction_weight,
    weigh_satisfaction_head,
)
from unbait.scoring.statistics.logistic import sigmoid

from .content_prior import ContentPriorCorrection, fit_content_prior
from .context import TrainingContext
from .export import (
    ItemTotals,
    estimate_residual_variances,
    extract_item_weights,
    extract_user_weights,
    sum_predictions,
)
from .popularity_prior import compute_popularity_prior

MIN_CONTENT_PRIOR_WEIGHT = 0.1
"""The content prior is fitted only if its weight, 1 less the satisfaction head's, is above this."""


class ExportedModel(NamedTuple):
    """A model of the dataset's items and users, and what an update needs to export the next one."""

    model: ModelArtifact
    encoder: EmbeddingEncoder
    totals: ItemTotals
    content_prior: ContentPriorCorrection | None
    popularity_prior: Floats


@dataclass(frozen=True)
class ModelCandidate:
    """A network, and the hyperparameters that apply when it is exported."""

    network: CounterfactualNetwork
    effect: CausalEffect = "total"
    personalization: float = 1.0
    """The scale of the user factors."""
    popularity_weights: tuple[float, float] = (0.0, 0.0)
    """See popularity_prior.py. An update keeps the incumbent's prior instead."""

    def export_model(self, context: TrainingContext, final: bool = False) -> ExportedModel:
        """Only a `final` model has the content prior, which validation cannot evaluate."""
        network, dataset, features = self.network, context.dataset, context.feature_matrices
        item_features, totals = features.items.matrix, _sum_item_totals(context, network)
        satisfied = float(totals.satisfied.sum())
        head_weight = weigh_satisfaction_head(satisfied)
        if context.past:
            popularity_prior = context.past.popularity_prior
        else:
            popularity_prior = compute_popularity_prior(network, dataset, self.popularity_weights)
        weights, residuals = extract_item_weights(network, features, totals, head_weight * popularity_prior)
        story_variance = move_story_weights_to_residuals(
            item_features, context.is_story_column, weights, residuals
        )

        mean_weight = compute_satisfaction_weight(head_weight, np.array([satisfied / len(residuals)]))
        [scale] = compute_satisfaction_scale(mean_weight)
        for values in (weights, residuals):
            values[:, [SATISFACTION_LOGIT, SATISFACTION_RESIDUAL, AUDIENCE_SATISFACTION_BIAS]] *= scale
            values[:, -network.rank :] *= scale  # The item factors of the satisfaction logit.

        # The content prior is in the units of Y_ui, so the gate converts it to a satisfaction logit.
        mean_gate, content_prior = float(sigmoid((item_features @ weights[:, GATE_LOGIT]).mean())), None
        if final and 1 - head_weight > MIN_CONTENT_PRIOR_WEIGHT:
            content_prior = _get_content_prior(context, weights)
            weights[:, SATISFACTION_LOGIT] += (1 - head_weight) * mean_gate * content_prior.weights
            residuals[:, SATISFACTION_LOGIT] += (1 - head_weight) * mean_gate * content_prior.residuals

        item_vectors = (item_features @ weights + residuals).astype(np.float32)
        cold_start_vector = np.zeros_like(residuals[0])
        audience_columns = [AUDIENCE_CLICK_BIAS, AUDIENCE_SATISFACTION_BIAS]
        cold_start_vector[audience_columns] = residuals[:, audience_columns].mean(axis=0)
        profile_weights, user_vectors = extract_user_weights(network, features, self.personalization)
        click_variance, satisfaction_variance = estimate_residual_variances(network, totals)
        delays = dataset.satisfaction_delays
        model = ModelArtifact(
            reference=item_vectors.mean(axis=0),
            position_curve=context.effects.position_curve,
            feed_effects=context.effects.feeds,
            effect=self.effect,
            click_variance=click_variance + story_variance,
            satisfaction_variance=satisfaction_variance,
            kept_pull=content_prior.kept_pull if content_prior else 0.0,
            content_prior_scale=1 / mean_gate,
            satisfaction_delay=float(delays.mean()) if len(delays) else 0.0,
            onsets=dataset.onsets.times,
            feeds_without_satisfaction=dataset.onsets.feeds_without_satisfaction,
            trained_until=float(dataset.outcomes["time"][-1]),
            items=EmbeddingTable(dataset.item_keys, item_vectors),
            users=EmbeddingTable(dataset.user_keys[1:], user_vectors[1:]),
        )
        encoder = EmbeddingEncoder(
            FieldProjection(context.item_vectorizer, weights),
            FieldProjection(context.user_vectorizer, profile_weights),
            EmbeddingTable(dataset.item_keys, residuals),
            cold_start_vector,
        )
        return ExportedModel(model, encoder, totals, content_prior, popularity_prior)


def _sum_item_totals(context: TrainingContext, network: CounterfactualNetwork) -> ItemTotals:
    dataset, rows = context.dataset, slice(context.dataset.first_new, None)
    outcomes, item_count = dataset.outcomes[rows], len(dataset.item_keys)
    columns = outcomes["satisfied"], *(outcomes["exposures"] * each[rows] for each in context.outcome_weights)
    observed = (np.bincount(dataset.item_index[rows], values, item_count) for values in columns)
    totals = np.array([*sum_predictions(network), *observed], np.float32)
    return ItemTotals(*(totals + context.past.item_totals.T if context.past else totals))


def _get_content_prior(context: TrainingContext, weights: Floats) -> ContentPriorCorrection:
    """Return the incumbent's content prior in an update, and otherwise fit one."""
    if context.past and context.past.content_prior:
        return context.past.content_prior
    items = context.feature_matrices.items
    is_content_column = ~context.feature_matrices.is_exposure_column & ~context.is_story_column
    headline_logits = items.matrix @ weights[:, HEADLINE_LOGIT]
    return fit_content_prior(items, is_content_column, headline_logits, context.device, context.options.seed)
