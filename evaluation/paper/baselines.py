"""CR and the six baselines of its paper, as configurations of one network and one training loop."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from unbait.models.data.dataset import TrainingExamples
from unbait.models.data.negative_sampling import build_bpr_pairs
from unbait.models.network.cr import CounterfactualNetwork, FeatureMatrices
from unbait.scoring.model import CAUSAL_EFFECTS, CausalEffect

from .neighbors import append_neighbor_features
from .retrieval import TopKRetriever

EPOCH_COUNT = 10


@dataclass(frozen=True)
class MethodConfig:
    """The names of the tuned fields appear in the `setting` column of `unbait evaluate`."""

    rank: int = 12
    alpha: float | None = None
    """The weight of the exposure branch's loss. None disables that branch."""
    uses_exposure_features: bool = True
    uses_neighbor_features: bool = False
    propensity_power: float = 0.0
    """A click's weight is its item's click count to the power of minus this."""
    satisfied_only: bool = False
    """Whether only satisfied clicks are positives."""
    unliked_negatives: float = 0.0
    """The share of negatives that are drawn from clicks without satisfaction."""
    effect: CausalEffect = "natural"
    """Without an exposure branch, both effects give the same order."""
    rerank: int = 0
    """The number of top items to re-rank by satisfaction rate."""

    def to_training_config(self) -> MethodConfig:
        """Reset the fields that apply after training. Configurations with equal results share a fit."""
        return replace(self, effect="natural", rerank=0)


def fit_method(
    config: MethodConfig, features: FeatureMatrices, clicks: TrainingExamples, device: torch.device, seed: int
) -> dict[CausalEffect, TopKRetriever]:
    """Train `config` on `clicks` with the BPR loss, and return a retriever for each causal effect."""
    if config.uses_neighbor_features:
        features = append_neighbor_features(features, clicks, seed)
    if not config.uses_exposure_features:
        is_kept = ~features.is_exposure_column
        features = replace(
            features,
            items=features.items.select_columns(is_kept),
            is_exposure_column=features.is_exposure_column[is_kept],
            is_constant_column=features.is_constant_column[is_kept],
        )
    network = CounterfactualNetwork(features, config.alpha, config.rank, device, seed)
    network.set_examples(_build_pairs(config, clicks, features.items.matrix.shape[0], seed))
    network.fit(EPOCH_COUNT)
    if config.alpha is None:
        return dict.fromkeys(CAUSAL_EFFECTS, TopKRetriever(network, "natural"))
    return {effect: TopKRetriever(network, effect) for effect in CAUSAL_EFFECTS}


def _build_pairs(
    config: MethodConfig, clicks: TrainingExamples, item_count: int, seed: int
) -> TrainingExamples:
    is_satisfied, zeros = clicks.satisfied > 0, np.zeros(len(clicks))
    weights = np.bincount(clicks.item)[clicks.item] ** -config.propensity_power
    weighted = replace(clicks, clicks=weights / weights.mean(), satisfied=zeros, settled=zeros)
    if not config.satisfied_only:
        return build_bpr_pairs(weighted, item_count, seed)
    positives, hard_negatives = weighted.select_rows(is_satisfied), weighted.select_rows(~is_satisfied)
    return build_bpr_pairs(positives, item_count, seed, hard_negatives, config.unliked_negatives)
