"""The inputs that all models of one training share: the dataset, its features and its feeds' effects."""

from collections.abc import Mapping

import numpy as np

from unbait.models.data.dataset import InteractionDataset, TrainingExamples
from unbait.models.data.headline_effects import STORY_FIELD
from unbait.models.data.negative_sampling import build_bpr_pairs
from unbait.models.device import choose_device
from unbait.models.effects.fitting import FittedEffects, describe_circumstances, fit_effects, weigh_outcomes
from unbait.models.features.vectorizer import CONSTANT_GROUP, FieldVectorizer
from unbait.models.network.cr import CounterfactualNetwork, FeatureMatrices
from unbait.models.network.layers import DesignMatrix
from unbait.scoring.arrays import Floats, Mask, Records
from unbait.scoring.effects.age import bound_publication_times
from unbait.scoring.facts import Fields
from unbait.scoring.model import (
    GATE_LOGIT,
    ITEM_FACTORS,
    ModelArtifact,
)
from unbait.scoring.ranking.score import apply_gate

from .options import EXPOSURE_FIELDS, TrainingOptions
from .warm_start import WarmStart

__all__ = ["EXPOSURE_FIELDS", "TrainingContext", "TrainingOptions"]


class TrainingContext:
    """Prepares `outcomes` and the fields of `items` and `users` for training.

    With the `incumbent`'s `warm_start`, its feeds' effects and user features are kept. `past` is then that
    state, with a row for each item and feature of this context.
    """

    def __init__(
        self,
        outcomes: Records,
        items: Mapping[int, Fields],
        users: Mapping[int, Fields],
        options: TrainingOptions,
        incumbent: ModelArtifact | None = None,
        published: Mapping[int, float] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        self.dataset = InteractionDataset(outcomes, incumbent, warm_start.dataset if warm_start else None)
        self.item_fields, self.options = items, options
        self.device = choose_device(options.device)
        self.item_vectorizer = FieldVectorizer(options.text_encoder, str(self.device))
        self.user_vectorizer = warm_start.user_vectorizer if warm_start else FieldVectorizer()
        item_records = [items.get(key, {}) for key in self.dataset.item_keys.tolist()]
        user_records = [users.get(key, {}) for key in self.dataset.user_keys.tolist()]
        item_matrix = self.item_vectorizer.fit_transform(item_records)
        user_matrix = (self.user_vectorizer.transform if warm_start else self.user_vectorizer.fit_transform)(
            user_records
        )

        exposure_fields = {*EXPOSURE_FIELDS, *options.exposure_fields} - set(options.content_fields)
        item_groups, item_columns = self.item_vectorizer.vocabulary, self.item_vectorizer.column_groups
        user_groups, user_columns = self.user_vectorizer.vocabulary, self.user_vectorizer.column_groups
        self.feature_matrices = FeatureMatrices(
            DesignMatrix(user_matrix, user_columns),
            DesignMatrix(item_matrix, item_columns),
            is_exposure_column=np.array([name in exposure_fields for name, _ in item_groups])[item_columns],
            is_constant_column=np.array([group == CONSTANT_GROUP for group in item_groups])[item_columns],
            # A factor that all users share is an item's main effect, so the anonymous user's factors are 0.
            is_profile_column=np.array([group != CONSTANT_GROUP for group in user_groups])[user_columns],
        )
        self.is_story_column = np.array([name == STORY_FIELD for name, _ in item_groups])[item_columns]
        self.past = warm_start and warm_start.reindex(self.dataset.item_keys, item_groups)
        self.first_times = self.past.first_times.copy() if self.past else np.full(len(item_records), np.inf)
        """By item, the time of its first outcome."""
        np.minimum.at(self.first_times, self.dataset.item_index, outcomes["time"])
        stated_times = np.array([(published or {}).get(key, 0.0) for key in self.dataset.item_keys.tolist()])
        times = bound_publication_times(stated_times, self.first_times).tolist()
        self.circumstances = describe_circumstances(
            outcomes, dict(zip(self.dataset.item_keys.tolist(), times, strict=True))
        )
        if self.past and incumbent:
            self.effects = FittedEffects(incumbent.feed_effects, incumbent.position_curve)
            self.outcome_weights = weigh_outcomes(outcomes, self.circumstances, self.effects)
        else:
            self._fit_effects(np.ones(len(outcomes)))

    def create_network(self, alpha: float | None) -> CounterfactualNetwork:
        """Return an untrained network. `alpha` is the weight of Y_ue's own loss."""
        options = self.options
        return CounterfactualNetwork(self.feature_matrices, alpha, options.rank, self.device, options.seed)

    def build_examples(self, rows: slice | Mask) -> TrainingExamples:
        """Return the examples for these `rows` of the outcomes, as BPR pairs if no feed has exposures."""
        examples = self.dataset.build_examples(rows, self.outcome_weights.actual)
        if self.dataset.clicks_only:
            return build_bpr_pairs(examples, len(self.dataset.item_keys), self.options.seed)
        return examples

    def refit_effects(self, model: ModelArtifact) -> None:
        """Refit the effects given the personalization in `model`, which puts a user's likely clicks first."""
        dataset, outcomes = self.dataset, self.dataset.outcomes
        item_factors = model.items.values[:, ITEM_FACTORS][:, : model.rank]
        user_factors = model.users.get_rows(dataset.user_keys, np.zeros(2 * model.rank))[:, : model.rank]
        personal_logits = np.einsum(
            "nk,nk->n", item_factors[dataset.item_index], user_factors[dataset.user_index]
        )
        odds_ratio = np.exp(np.clip(apply_gate(personal_logits, model.reference[GATE_LOGIT]), -5, 5))
        click_rate = min(outcomes["clicks"].sum() / max(outcomes["exposures"].sum(), 1), 1)
        self._fit_effects(odds_ratio / (1 + click_rate * (odds_ratio - 1)))

    def _fit_effects(self, relative_rates: Floats) -> None:
        outcomes = self.dataset.outcomes
        self.effects = fit_effects(outcomes, self.circumstances, relative_rates, self.options.half_life)
        self.outcome_weights = weigh_outcomes(outcomes, self.circumstances, self.effects)
