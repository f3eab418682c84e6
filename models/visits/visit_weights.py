"""Fits `VisitWeights` by replay: each history is cut at a list, and must predict the responses after it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.effects.repeats import REPEAT_LEVEL_COUNT, classify_outcomes
from unbait.scoring.statistics.logistic import logit, sigmoid
from unbait.scoring.visit_model import Evidence, VisitModel, VisitWeights
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES

from .responses import Responses

TARGET_COUNT = 24
"""The number of outcomes after a cut that are predicted."""
MAX_REPLAYED_OUTCOMES = 80_000
REPLAYED_DIMENSIONS = 24
"""The replay uses only the embedding's leading dimensions, because its cost is quadratic in them."""
MIN_TARGET_SATISFACTIONS = 300
"""With fewer satisfactions among the outcomes, the replay predicts clicks."""
SCORING_STEPS = 3
PRIOR_STDDEV = 1.0
"""Of the log or the logit of each weight."""
REPEAT_PRIOR_STDDEV = 0.15
"""Of the log of each repeat correction. Level 0, an item that is new to the visitor, has none."""

_IS_SHARE = np.isin(VisitWeights._fields, ["observed_curvature", "unsatisfied_value", "trained_fact_weight"])


class ReplayLog(NamedTuple):
    """Parallel arrays by visitor and then by time. `responses` include the user vectors' predictions."""

    outcomes: Records
    responses: Responses
    visitors: Ints
    has_user_vector: Mask
    is_unseen: Mask
    """Whether neither the user vectors nor the embedding were fitted to the outcome."""
    context_log_factors: Floats


def fit_visit_weights(
    model: VisitModel, log: ReplayLog, embeddings: Floats, rng: np.random.Generator
) -> VisitModel:
    """Return `model` with the posterior mode of `weights` and `repeat_corrections`."""
    responses = log.responses
    has_satisfaction = responses.satisfied[responses.satisfaction_rates < 1].sum() >= MIN_TARGET_SATISFACTIONS
    observed, expected = responses.weigh(VisitWeights(unsatisfied_value=0 if has_satisfaction else 1))
    observed *= expected > 0
    history_rows, target_rows = _choose_cuts(log, observed, rng)
    if not len(history_rows):
        return model
    truncated = replace(model, embedding_variances=model.embedding_variances[:REPLAYED_DIMENSIONS])
    predict = _build_predictor(truncated, log, embeddings[:, :REPLAYED_DIMENSIONS], history_rows, target_rows)
    offsets = np.log(expected[target_rows] * (target_rows >= 0) + 1e-12)
    counts = observed[target_rows] * (target_rows >= 0)
    prior = np.where(_IS_SHARE, logit(np.array(model.weights)), np.log(model.weights))
    levels = classify_outcomes(log.outcomes)[0][target_rows]
    values, log_corrections = _maximize_posterior(
        lambda values: offsets + predict(_decode(values)), counts, prior, levels
    )
    return replace(
        model, weights=_decode(values), repeat_corrections=np.exp(log_corrections, dtype=np.float32)
    )


def _choose_cuts(log: ReplayLog, observed: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the rows before each cut, newest first, and the rows from it on. Both are padded with −1."""
    visitors, times, rankings = log.visitors, log.outcomes["time"], log.outcomes["ranking"]
    starts_list = (times[1:] > times[:-1]) | (rankings[1:] != rankings[:-1])
    cuts = 1 + np.flatnonzero(starts_list & (visitors[1:] == visitors[:-1]) & log.is_unseen[1:])
    starts = visitors.searchsorted(visitors[cuts])
    ends = np.minimum(visitors.searchsorted(visitors[cuts], "right"), cuts + TARGET_COUNT)
    cumulative = np.cumulative_sum(observed, include_initial=True)
    informative = np.flatnonzero((cumulative[ends] > cumulative[cuts]) & (ends > cuts + 1))
    length = min(int((cuts - starts)[informative].max(initial=0)), MAX_HISTORY_EXPOSURES)
    chosen = rng.permutation(informative)[: MAX_REPLAYED_OUTCOMES // (length + TARGET_COUNT), None]
    before, after = cuts[chosen] - 1 - np.arange(length), cuts[chosen] + np.arange(TARGET_COUNT)
    return np.where(before >= starts[chosen], before, -1), np.where(after < ends[chosen], after, -1)


def _build_predictor(
    model: VisitModel, log: ReplayLog, embeddings: Floats, history_rows: Ints, target_rows: Ints
) -> Callable[[VisitWeights], Floats]:
    """Return a function that gives the log factors of `target_rows`, as a request at each cut would."""
    history, times = log.responses.select_rows(history_rows), log.outcomes["time"]
    arrival_times = times[history_rows] + log.outcomes["delay"][history_rows]
    has_arrived = (arrival_times <= times[target_rows[:, :1]]) | (history.satisfaction_rates == 1)
    history = history._replace(
        satisfied=history.satisfied * has_arrived,
        expected_clicks=history.expected_clicks * np.exp(log.context_log_factors[history_rows]),
    )
    seconds = (times[history_rows[:, :1]] - times[history_rows]) * (history_rows >= 0)
    is_known = log.has_user_vector[target_rows[:, :1]]
    is_trained = is_known & ~log.is_unseen[history_rows]
    history_embeddings = embeddings[history.items]
    target_embeddings = embeddings[log.responses.items[target_rows]]
    context = log.context_log_factors[target_rows]

    def predict(weights: VisitWeights) -> Floats:
        recency = weights.weigh_recency(seconds) * (history_rows >= 0)
        observed, expected = (values * recency for values in history.weigh(weights))
        residuals = (observed - expected) * np.where(is_trained, weights.trained_fact_weight, 1)
        evidence = Evidence(history_embeddings, observed, expected, residuals)
        session = np.matvec(target_embeddings, replace(model, weights=weights).infer_preferences(evidence))
        known_factors = weights.known_user_gain * session + weights.known_user_context_gain * context
        return np.where(is_known, known_factors, weights.gain * session + context)

    return predict


def _maximize_posterior(
    compute_logits: Callable[[Floats], Floats], counts: Floats, prior: Floats, levels: Ints
) -> tuple[Floats, Floats]:
    """Return the argument of `compute_logits`, and a term to add for each repeat level, by Fisher scoring.

    Each row of `counts` is multinomial, given its sum. `levels` has the shape of `counts`.
    """
    weight_count, difference = len(prior), 0.02
    indicators = np.equal.outer(np.arange(REPEAT_LEVEL_COUNT), levels) & (levels > 0)
    precisions = np.repeat([PRIOR_STDDEV, REPEAT_PRIOR_STDDEV], [weight_count, REPEAT_LEVEL_COUNT]) ** -2.0
    deviations = np.zeros(len(precisions))
    for _ in range(SCORING_STEPS):
        values = prior + deviations[:weight_count]
        logits = compute_logits(values)
        shifted = np.stack([compute_logits(values + step) for step in difference * np.eye(weight_count)])
        shares = softmax(logits + deviations[weight_count:][levels], axis=1)
        jacobian = np.concatenate([(shifted - logits) / difference, indicators])
        jacobian -= (jacobian * shares).sum(axis=2, keepdims=True)
        jacobian = jacobian.reshape(len(precisions), -1)
        fitted = (shares * counts.sum(axis=1, keepdims=True)).ravel()
        information = (jacobian * fitted) @ jacobian.T + np.diag(precisions)
        step = np.linalg.solve(information, jacobian @ counts.ravel() - precisions * deviations)
        deviations += step / max(1, np.abs(step).max())
    return prior + deviations[:weight_count], deviations[weight_count:]


def _decode(values: Floats) -> VisitWeights:
    return VisitWeights._make(np.where(_IS_SHARE, sigmoid(values), np.exp(values)).tolist())
