"""One feed's terms of the score (score.py) by row, and their evaluation for one visitor."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.personalization.personalization import ItemEstimates, Personalization
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.scoring.statistics.logistic import sigmoid

from .calibration import FeedCalibration
from .posterior import POSTERIOR, center_item_factors
from .score import (
    GATE_TERM,
    ITEM_TERM,
    MIN_LOG_FACTOR,
    SATISFACTION_TERM,
    compute_click_rate,
    compute_log_score,
)

# The columns of `ItemTerms.values`, which hold what a request reads. All are for the average user.
LOGITS = slice(0, 3)
LOG_PREDICTED_RATE = 3  # log(σ(offset + Y_CR) × σ(Y_sat))
LOG_SCORE = 4  # that, with the click correction and the age factor
LOG_SAMPLE_SIZE_PENALTY = 5
STDDEV = 6  # of the log score's posterior
IS_NEW = 7  # 1 until the item has had the exposures of a trial
_COLUMN_COUNT = 8


class Visitor(NamedTuple):
    """What makes one request's scores differ from the average user's."""

    weights: Floats | None
    """By [term, factor column]: what an item's factors add to its three logits."""
    biases: Floats | None
    """By [term, 1]: what is added for every item."""
    personalization: Personalization | None

    @property
    def is_average(self) -> bool:
        return self.weights is None and self.personalization is None

    def add_taste(self, logits: Floats, factors: Floats) -> Floats:
        """Return this visitor's logits by [term, item], given the average user's and the items' `factors`."""
        if self.weights is None or self.biases is None:
            return logits
        personal_logits: Floats = self.weights @ factors.T
        personal_logits += self.biases
        personal_logits += logits
        return personal_logits


class CandidateBatch:
    """The terms of `rows` in contiguous arrays. Each is gathered on first use."""

    def __init__(self, rows: Ints, values: Floats, vectors: PersonalVectors) -> None:
        self.rows, self._values, self._vectors = rows, values, vectors

    @cached_property
    def columns(self) -> Floats:
        """By [column of `ItemTerms.values`, candidate]."""
        return self._values.take(self.rows, axis=0).T.copy()

    @cached_property
    def factors(self) -> Floats:
        return self._vectors.factors.take(self.rows, axis=0)

    @cached_property
    def embeddings(self) -> Floats:
        return self._vectors.embeddings.take(self.rows, axis=0)


class ItemTerms:
    """The arrays have spare capacity. Their last row is an unknown item, so row −1 needs no special case."""

    def __init__(self, feed: FeedCalibration, vectors: PersonalVectors) -> None:
        self.feed, self.vectors, self.offset = feed, vectors, feed.offset
        self.row_count = 0
        self.keys, self.eligible = np.zeros(1, np.uint64), np.zeros(1, bool)
        self.published_times = np.zeros(1)
        self.posteriors: Records = np.zeros(1, POSTERIOR)
        self.values: Floats = np.zeros((1, _COLUMN_COUNT), np.float32)

        # `center_item_factors` is affine, so two points give its slopes, and it can be applied to the user.
        points = np.tile(feed.model.reference, (2, 1))
        points[:, feed.model.factor_columns] = vectors.factor_origin + np.array([[0], [1]])
        self._origin_factors, shifted_factors = center_item_factors(feed, points).astype(np.float32)
        slopes = (shifted_factors - self._origin_factors).round()
        self._factor_slopes = np.eye(3, dtype=np.float32)[:, :, None] * slopes

    def reserve_rows(self, row_count: int) -> None:
        """Make room for `row_count` rows. New rows start as copies of the unknown item."""
        self.row_count = max(self.row_count, row_count)
        self.vectors.reserve_rows(row_count)
        if row_count >= len(self.keys):
            capacity = max(row_count + row_count // 4 + 1, 2 * len(self.keys))
            rows = np.minimum(np.arange(capacity), len(self.keys) - 1)
            self.keys, self.eligible = self.keys.take(rows), self.eligible.take(rows)
            self.posteriors, self.values = self.posteriors.take(rows), self.values.take(rows, axis=0)
            self.published_times = self.published_times.take(rows)

    def store_posteriors(self, rows: Ints | slice, posteriors: Records, is_new: Mask) -> None:
        """Replace the `posteriors` of `rows`, and the values that follow from them."""
        logits = posteriors["logits"]
        log_rate = compute_log_score(self.offset, logits.T, np.zeros(len(logits), np.float32))
        log_correction = np.maximum(posteriors["log_click_correction"], MIN_LOG_FACTOR)
        log_score = log_rate + log_correction + posteriors["log_age_factor"]
        penalty, stddev = posteriors["log_sample_size_penalty"], posteriors["stddev"]
        self.posteriors[rows] = posteriors
        self.values[rows] = np.column_stack([logits, log_rate, log_score, penalty, stddev, is_new])

    def gather_rows(self, rows: Ints) -> CandidateBatch:
        return CandidateBatch(rows, self.values, self.vectors)

    def describe_visitor(self, user: Floats | None, personalization: Personalization | None) -> Visitor:
        """`user` is a user's model vector, or None for the average user."""
        if user is None:
            return Visitor(None, None, personalization)
        factors = user[: self._origin_factors.shape[1]].astype(np.float32)
        weights = (self._factor_slopes * factors).reshape(3, -1)
        return Visitor(weights, self._origin_factors @ factors[:, None], personalization)

    def compute_gains(self, batch: CandidateBatch, visitor: Visitor) -> Floats:
        """Return the log of each candidate's score for `visitor` over its score for the average user."""
        if visitor.weights is None:
            if visitor.personalization:
                return visitor.personalization.compute_log_factors(batch.rows, batch.embeddings)
            return np.zeros(len(batch.rows), np.float32)
        logits = visitor.add_taste(batch.columns[LOGITS], batch.factors)
        gains = compute_log_score(self.offset, logits, -batch.columns[LOG_PREDICTED_RATE])
        if visitor.personalization:
            gains += visitor.personalization.compute_log_factors(batch.rows, batch.embeddings)
        return gains

    def estimate_items(self, visitor: Visitor, rows: Ints) -> ItemEstimates:
        """Return what `visitor` was expected to do with `rows`, whatever their age."""
        posteriors = self.posteriors.take(rows)
        logits = posteriors["logits"].T
        click_rates = posteriors["click_rate"].copy()
        if visitor.weights is not None:
            click_rates /= compute_click_rate(self.offset, logits[ITEM_TERM], logits[GATE_TERM])
            logits = visitor.add_taste(logits, self.vectors.factors.take(rows, axis=0))
            click_rates *= compute_click_rate(self.offset, logits[ITEM_TERM], logits[GATE_TERM])
        return ItemEstimates(
            self.vectors.embeddings.take(rows, axis=0),
            click_rates,
            sigmoid(logits[SATISFACTION_TERM]) if self.feed.reports_satisfaction else None,
            self.published_times[rows],
        )
