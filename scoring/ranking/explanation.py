"""Splits scores into the factors that `explain=true` reports."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.statistics.logistic import sigmoid

from .item_terms import LOG_PREDICTED_RATE, LOG_SAMPLE_SIZE_PENALTY, LOG_SCORE, ItemTerms, Visitor
from .score import MIN_LOG_FACTOR, SATISFACTION_TERM

SCORE_FACTORS = (
    "base_rate",
    "content",
    "usual_headline",
    "headline",
    "clicks",
    "position",
    "age",
    "satisfaction",
    "personal_taste",
    "session",
    "context",
    "repeats",
    "sample_size",
    "exploration",
)
"""The entries of an explanation whose product is the score."""


def split_scores(terms: ItemTerms, rows: Ints, visitor: Visitor, scores: Floats) -> dict[str, Floats]:
    """Return each of SCORE_FACTORS for `rows`, whose `scores` are for `visitor`."""
    batch, posteriors = terms.gather_rows(rows), terms.posteriors[rows]
    columns = batch.columns
    base_rate, satisfaction = sigmoid(terms.offset), sigmoid(posteriors["logits"][:, SATISFACTION_TERM])
    neutral_rate, content_prior = posteriors["neutral_rate"], posteriors["content_prior_factor"]
    log_correction, log_position = posteriors["log_click_correction"], posteriors["log_position_correction"]
    penalty = columns[LOG_SAMPLE_SIZE_PENALTY]
    log_factors = {
        "clicks": log_correction - log_position,
        "position": log_position,
        "age": posteriors["log_age_factor"],
        "personal_taste": terms.compute_gains(batch, visitor._replace(personalization=None)),
        **dict.fromkeys(("session", "context", "repeats"), np.zeros(len(rows))),
        # The floor on the click correction is reported as part of `sample_size`.
        "sample_size": penalty + np.maximum(MIN_LOG_FACTOR - log_correction, 0),
    }
    if visitor.personalization:
        log_factors |= visitor.personalization.explain(rows, batch.embeddings)
    lower_bound = columns[LOG_SCORE] + terms.compute_gains(batch, visitor) + penalty
    factors = {name: np.exp(values, dtype=float) for name, values in log_factors.items()} | {
        "base_rate": np.full(len(rows), base_rate),
        "content": neutral_rate / base_rate,
        "usual_headline": content_prior,
        "headline": np.exp(columns[LOG_PREDICTED_RATE]) / satisfaction / neutral_rate / content_prior,
        "satisfaction": satisfaction,
        "exploration": scores / np.exp(lower_bound, dtype=float),
    }
    return {name: factors[name] for name in SCORE_FACTORS}
