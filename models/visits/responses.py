"""Outcomes beside what the average user's score expects of them. Every fit here explains the difference."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.facts import FLAG_SHARED, FLAG_STATED, has_flag
from unbait.scoring.model import CONTENT_LOGIT, GATE_LOGIT, HEADLINE_LOGIT, ModelArtifact
from unbait.scoring.outcomes import mix_key_columns
from unbait.scoring.ranking.score import compute_click_rate
from unbait.scoring.statistics.logistic import logit
from unbait.scoring.visit_model import VisitWeights

MAX_SAMPLED_OUTCOMES = 400_000
MAX_VISITOR_OUTCOMES = 512
SATISFACTION_PRIOR_CLICKS = 10
SAMPLED_NEGATIVES = 4


class Responses(NamedTuple):
    """Parallel arrays by outcome. In a feed that reports no satisfaction, every click is satisfied."""

    outcome_indexes: Ints
    items: Ints
    clicks: Floats
    satisfied: Floats
    expected_clicks: Floats
    """0 for a click with no exposure."""
    satisfaction_rates: Floats

    def select_rows(self, rows: Ints | Mask) -> Responses:
        """Return these `rows` of each array, in the shape of `rows`."""
        return Responses._make(values[rows] for values in self)

    def weigh(self, weights: VisitWeights) -> tuple[Floats, Floats]:
        """Return the observed and the expected responses, in which an unsatisfied click counts less."""
        observed = self.satisfied + weights.unsatisfied_value * (self.clicks - self.satisfied)
        return observed, self.expected_clicks * weights.compute_response_values(self.satisfaction_rates)


class ResidualMatrices(NamedTuple):
    """By [visitor, item], with equal sparsity, and scaled so that the noise of a residual is Poisson's."""

    residuals: csr_array
    """Each visitor's sum to 0."""
    expected: csr_array

    @property
    def visitors(self) -> Ints:
        """The row of each stored entry."""
        return np.repeat(np.arange(self.expected.shape[0]), np.diff(self.expected.indptr))

    def with_values(self, values: Floats) -> csr_array:
        """Return a matrix of the same sparsity that stores `values`."""
        pattern = self.expected
        return csr_array((values.astype(np.float32), pattern.indices, pattern.indptr), pattern.shape)


def describe_responses(outcomes: Records, items: Ints, weights: Floats, model: ModelArtifact) -> Responses:
    """`items` index `model.items`, and `weights` is each outcome's factor for position, age and repeats."""
    vectors, exposures = model.items.values, outcomes["exposures"].copy()
    feeds: Ints = np.unique(outcomes["feed"], return_inverse=True)[1]
    exposed_clicks: Floats = np.minimum(outcomes["clicks"], exposures)
    clicks: Floats = np.where(exposures > 0, exposed_clicks, outcomes["clicks"])
    click_rate = float(exposed_clicks.sum()) / max(float(exposures.sum()), 1)
    item_logits: Floats = vectors[:, HEADLINE_LOGIT] + vectors[:, CONTENT_LOGIT]
    item_logits -= item_logits.mean()
    rates = compute_click_rate(logit(min(click_rate, 0.9)), item_logits, vectors[:, GATE_LOGIT])
    expected: Floats = exposures * weights * rates[items]
    expected *= _compute_feed_ratios(feeds, exposed_clicks, expected)
    expected *= _estimate_ratios(items, exposed_clicks, expected, 1 / model.click_variance)
    np.minimum(expected, exposures, out=expected)

    satisfied: Floats = np.clip(outcomes["satisfied"], 0, clicks)
    feed_rates = _compute_feed_ratios(feeds, satisfied, clicks)
    prior_count = SATISFACTION_PRIOR_CLICKS * float(satisfied.sum()) / float(clicks.sum()) + 1e-9
    satisfaction_rates: Floats = _estimate_ratios(items, satisfied, clicks * feed_rates, prior_count)
    satisfaction_rates = np.minimum(feed_rates * satisfaction_rates, 1)
    is_unreported = feed_rates <= 0
    satisfied[is_unreported], satisfaction_rates[is_unreported] = clicks[is_unreported], 1
    return Responses(np.arange(len(outcomes)), items, clicks, satisfied, expected, satisfaction_rates)


def _compute_feed_ratios(feeds: Ints, observed: Floats, expected: Floats) -> Floats:
    """Return for each outcome its feed's sum of `observed` over its sum of `expected`."""
    observed_sums, expected_sums = np.bincount(feeds, observed), np.bincount(feeds, expected)
    ratios: Floats = observed_sums / (expected_sums + 1e-9)
    return ratios[feeds]


def sample_visitors(outcomes: Records) -> tuple[Ints, Ints]:
    """Return indexes of `outcomes` by visitor and then by time, and the visitor's number for each.

    The sample has the newest outcomes of random visitors. Totals and shared ids are no visitors.
    """
    rows = np.flatnonzero((outcomes["user"] != 0) & ~has_flag(outcomes, FLAG_SHARED | FLAG_STATED))
    hashes = mix_key_columns(outcomes["user"][rows])
    if len(rows) > (limit := 2 * MAX_SAMPLED_OUTCOMES):  # Saves sorting most of a large log.
        is_kept = hashes <= np.partition(hashes, limit)[limit]
        rows, hashes = rows[is_kept], hashes[is_kept]
    order = np.argsort(hashes, kind="stable")
    _, visitors, counts = np.unique(hashes[order], return_inverse=True, return_counts=True)
    is_recent = counts.cumsum()[visitors] - np.arange(len(order)) <= MAX_VISITOR_OUTCOMES
    return rows[order][is_recent][:MAX_SAMPLED_OUTCOMES], visitors[is_recent][:MAX_SAMPLED_OUTCOMES]


def build_residual_matrices(
    responses: Responses, visitors: Ints, item_count: int, rng: np.random.Generator
) -> ResidualMatrices:
    """Keep the visitors who responded. A click with no exposure is set against others of its kind."""
    items, (observed, expected) = responses.items, responses.weigh(VisitWeights())
    if len(orphans := np.flatnonzero((expected == 0) & (observed > 0))):
        sources = orphans.repeat(SAMPLED_NEGATIVES)
        expected[orphans] = observed[orphans] / (1 + SAMPLED_NEGATIVES)
        items = np.append(items, rng.choice(items[orphans], len(sources)))
        visitors, expected = np.append(visitors, visitors[sources]), np.append(expected, expected[sources])
        observed = np.append(observed, np.zeros(len(sources)))
    totals = np.bincount(visitors, observed)
    expected = expected * (totals / (np.bincount(visitors, expected) + 1e-9))[visitors]

    is_kept = expected > 0
    visitors = np.unique(visitors[is_kept], return_inverse=True)[1]
    cells, cell_index = np.unique(visitors * item_count + items[is_kept], return_inverse=True)
    observed, expected = (np.bincount(cell_index, values[is_kept]) for values in (observed, expected))
    dispersion = (np.square(observed - expected).sum() + 1) / (expected.sum() + 1)
    coordinates, shape = np.divmod(cells, item_count), (visitors.max(initial=-1) + 1, item_count)
    return ResidualMatrices._make(
        csr_array(((values / dispersion).astype(np.float32), coordinates), shape)
        for values in (observed - expected, expected)
    )


def _estimate_ratios(items: Ints, observed: Floats, expected: Floats, prior_count: float) -> Floats:
    """Return the posterior mean of observed over expected for each row's item, from its other rows."""
    observed_counts, expected_counts = (
        np.bincount(items, values)[items] - values + prior_count for values in (observed, expected)
    )
    ratios: Floats = observed_counts / expected_counts
    return ratios
