"""The two ways to fit a candidate. Both fit the older outcomes, validate on the newest, then fit on all.

A cold start begins from nothing, reads all outcomes, and selects the hyperparameters. An update resumes the
incumbent's network, and reads only the outcomes after it.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from unbait.models.network.cr import CounterfactualNetwork
from unbait.models.network.state import resume_network
from unbait.scoring.arrays import Ints
from unbait.scoring.model import CAUSAL_EFFECTS, ModelArtifact
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL

from .candidate import ModelCandidate
from .context import TrainingContext
from .popularity_prior import fit_popularity_weights
from .user_memory import get_user_evidence
from .validation import ModelValidator
from .warm_start import WarmStart

ALPHAS = (0.1, 1.0)
PERSONALIZATION_SCALES = (1.0, 0.5)
INITIAL_EPOCHS, ALPHA_SEARCH_EPOCHS, FINAL_EPOCHS = 10, 2, 6
UPDATE_INITIAL_EPOCHS, UPDATE_FINAL_EPOCHS = 1, 2
VALIDATION_SHARE = 0.15
MIN_UNSEEN_EXPOSURES = 200
"""A comparison with the incumbent needs this many exposures from after its training."""
PREFER_Z = 1.0
"""Other hyperparameters replace the defaults only if they gain more standard errors than this."""


class ValidatedCandidate(NamedTuple):
    """A candidate that is fitted to the outcomes before `split`, and its gain on the rest."""

    candidate: ModelCandidate
    split: int
    comparisons: dict[str, dict[str, float]]
    """By baseline. Empty if either part has no clicks."""
    remaining_epochs: int
    model: ModelArtifact | None = None
    """The export that a cold start validated."""


def fit_cold_start(
    context: TrainingContext, live_rows: Ints, incumbent: ModelArtifact | None
) -> ValidatedCandidate:
    """Fit a new network. `live_rows` are the outcomes that are not from the archive."""
    split, baselines = _split_outcomes(context, live_rows, incumbent)
    training, validation = context.build_examples(slice(split)), context.build_examples(slice(split, None))
    candidate = ModelCandidate(context.create_network(ALPHAS[0]))
    if not (training.clicks.any() and validation.clicks.any()):
        return ValidatedCandidate(candidate, split, {}, INITIAL_EPOCHS + ALPHA_SEARCH_EPOCHS + FINAL_EPOCHS)
    candidate.network.set_examples(training)
    candidate.network.fit(INITIAL_EPOCHS)
    validator = ModelValidator(context.dataset, training, validation, candidate.export_model(context).model)
    candidate = _select_hyperparameters(context, candidate.network, validator)
    model = candidate.export_model(context).model
    popularity_weights = fit_popularity_weights(candidate.network, context.dataset, split, validation)
    candidate = replace(candidate, popularity_weights=popularity_weights)
    context.refit_effects(model)
    return ValidatedCandidate(
        candidate, split, _compare_models(validator, model, baselines), FINAL_EPOCHS, model
    )


def fit_update(
    context: TrainingContext, live_rows: Ints, incumbent: ModelArtifact, past: WarmStart
) -> ValidatedCandidate:
    """Resume the network of `past`, which must be `context.past`, with the `incumbent`'s hyperparameters."""
    split, baselines = _split_outcomes(context, live_rows, incumbent)
    users = get_user_evidence(past.users, context.dataset.user_keys)
    network = resume_network(
        context.feature_matrices, past.network, users, context.device, context.options.seed
    )
    candidate = ModelCandidate(network, incumbent.effect, past.personalization)
    training = context.build_examples(slice(context.dataset.first_new, split))
    validation = context.build_examples(slice(split, None))
    if not ("incumbent" in baselines and training.clicks.any() and validation.clicks.any()):
        return ValidatedCandidate(candidate, split, {}, UPDATE_INITIAL_EPOCHS + UPDATE_FINAL_EPOCHS)
    network.set_examples(training)
    network.fit(UPDATE_INITIAL_EPOCHS)
    model = candidate.export_model(context).model
    validator = ModelValidator(context.dataset, training, validation, model)
    return ValidatedCandidate(
        candidate, split, _compare_models(validator, model, baselines), UPDATE_FINAL_EPOCHS
    )


def _split_outcomes(
    context: TrainingContext, live_rows: Ints, incumbent: ModelArtifact | None
) -> tuple[int, dict[str, ModelArtifact]]:
    """Return the index of the first validation outcome, and the baselines that were not trained on those."""
    outcomes, baselines = context.dataset.outcomes, {"counters": UNTRAINED_MODEL}
    split = int(live_rows[int(len(live_rows) * (1 - VALIDATION_SHARE))]) if len(live_rows) else len(outcomes)
    if incumbent is not None:
        first_unseen = int(np.searchsorted(outcomes["time"], incumbent.trained_until, side="right"))
        if np.maximum(outcomes["exposures"][first_unseen:], 1).sum() >= MIN_UNSEEN_EXPOSURES:
            return max(split, first_unseen), baselines | {"incumbent": incumbent}
    return split, baselines


def _compare_models(
    validator: ModelValidator, model: ModelArtifact, baselines: Mapping[str, ModelArtifact]
) -> dict[str, dict[str, float]]:
    losses = validator.compute_item_losses(model)
    return {
        name: asdict(validator.compare_losses(losses, validator.compute_item_losses(baseline)))
        for name, baseline in baselines.items()
    }


def _select_hyperparameters(
    context: TrainingContext, network: CounterfactualNetwork, validator: ModelValidator
) -> ModelCandidate:
    """Search the grid of α, causal effect and personalization. The first candidate has the defaults."""
    candidates = []
    for alpha in ALPHAS:
        trial = deepcopy(network)
        trial.alpha = alpha
        trial.fit(ALPHA_SEARCH_EPOCHS)
        candidates += [
            ModelCandidate(trial, effect, scale)
            for effect in CAUSAL_EFFECTS
            for scale in PERSONALIZATION_SCALES
        ]
    losses = [
        validator.compute_item_losses(candidate.export_model(context).model) for candidate in candidates
    ]
    best = int(np.argmin([loss.sum() for loss in losses]))
    return candidates[best if validator.compare_losses(losses[best], losses[0]).z > PREFER_Z else 0]
