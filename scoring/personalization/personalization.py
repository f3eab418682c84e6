"""The factors `session`, `context` and `repeats` of the score, for one request."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.effects.repeats import MAX_REPEAT_FACTORS, classify_history
from unbait.scoring.model import ModelArtifact

from .evidence import ItemEstimates, collect_evidence

__all__ = ["ItemEstimates", "Personalization", "personalize"]

RELATED_LOG_FACTOR = 5.0
"""A related list observes this log factor at its item. Others get it in proportion to their similarity."""
RELATED_NOISE_VARIANCE = 0.1
"""Of that observation. It weakens the effect of an item whose embedding is close to 0."""

_NO_ROWS = np.zeros(0, np.intp)
_NO_FACTORS: Floats = np.zeros(0, np.float32)


@dataclass(slots=True)
class Personalization:
    """An item's log factor is its embedding times `query`, plus its entry in `log_repeat_factors`."""

    query: Floats | None
    """The sum of the vectors of the visit, the related item and the context."""
    context_query: Floats | None
    """The context's part of `query`."""
    repeat_rows: Ints
    """The sorted rows of the history's items."""
    log_repeat_factors: Floats

    def compute_log_factors(self, rows: Ints, embeddings: Floats) -> Floats:
        """Return what to add to the log scores of `rows`. `embeddings` is by [row, dimension]."""
        return _multiply_query(embeddings, self.query) + self._get_log_repeat_factors(rows)

    def explain(self, rows: Ints, embeddings: Floats) -> dict[str, Floats]:
        """Split the result of `compute_log_factors` by name. A related item is part of `session`."""
        context = _multiply_query(embeddings, self.context_query)
        return {
            "session": _multiply_query(embeddings, self.query) - context,
            "context": context,
            "repeats": self._get_log_repeat_factors(rows),
        }

    def _get_log_repeat_factors(self, rows: Ints) -> Floats:
        if not len(self.repeat_rows):
            return np.zeros(len(rows), np.float32)
        indexes = self.repeat_rows.searchsorted(rows)
        is_repeat = self.repeat_rows.take(indexes, mode="clip") == rows
        factors: Floats = self.log_repeat_factors.take(indexes, mode="clip") * is_repeat
        return factors


def personalize(
    model: ModelArtifact,
    estimate_items: Callable[[Ints], ItemEstimates],
    *,
    history: Records,
    history_rows: Ints,
    has_user_vector: bool,
    context_keys: Keys,
    related_row: int | None,
    now: float,
) -> Personalization | None:
    """Return the factors for one request to the feed of `model`, or None if all are 1.

    `history` holds VISIT_FACT rows, and `history_rows` the catalog row of each, or −1. `estimate_items` is
    called with distinct rows that are not −1. `context_keys` are pair keys, and `now` is on the feed's clock.
    """
    weights = model.visits.weights
    context = model.visits.sum_context_vectors(context_keys)
    if np.count_nonzero(is_known := history_rows >= 0) < len(history):
        history, history_rows = history[is_known], history_rows[is_known]
    rows, repeat_factors, queries = _NO_ROWS, _NO_FACTORS, []
    if len(history):
        # On so few values, a set is several times as fast as `np.unique`.
        rows = np.array(sorted(set(history_rows.tolist())))
        item_index = rows.searchsorted(history_rows)
        levels = classify_history(history, item_index, now)
        repeat_factors = model.effects.repeat_factors[levels]
        items = estimate_items(rows)
        if context is not None:
            items = items._replace(click_rates=items.click_rates * np.exp(items.embeddings @ context))
        evidence = collect_evidence(model, history, item_index, items, repeat_factors, has_user_vector)
        repeat_factors *= model.visits.repeat_corrections[levels]
        repeat_factors = np.minimum(repeat_factors, MAX_REPEAT_FACTORS[levels])
        gain = weights.known_user_gain if has_user_vector else weights.gain
        queries.append(gain * model.visits.infer_preferences(evidence))
    if related_row is not None and related_row >= 0:
        [embedding] = estimate_items(np.array([related_row])).embeddings
        queries.append(embedding * (RELATED_LOG_FACTOR / (embedding @ embedding + RELATED_NOISE_VARIANCE)))
    if context is not None:
        context = context * weights.known_user_context_gain if has_user_vector else context
        queries.append(context)
    if not queries:
        return None
    return Personalization(sum(queries[1:], queries[0]), context, rows, np.log(repeat_factors))


def _multiply_query(embeddings: Floats, query: Floats | None) -> Floats:
    return np.zeros(len(embeddings), np.float32) if query is None else embeddings @ query
