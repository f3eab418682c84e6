"""The visit model: a Gaussian posterior on a visitor's preference vector w, in closed form.

    response rate of item j = base rate of item j × exp(activity + φⱼ · w),    w ~ N(0, variance · I)

φⱼ is the item's embedding, so this is a Gaussian process whose kernel is the similarity of items. `activity`
is the visitor's overall response rate, which changes no order. With yⱼ the responses to item j, and μⱼ
those that the base rate predicts for its exposures:

    w = (I / variance + Σ hⱼ φⱼ φⱼᵀ)⁻¹ Σ (yⱼ − μⱼ) φⱼ,    hⱼ = (1 − κ) μⱼ + κ yⱼ

With κ = 0 that is one Newton step on the Poisson likelihood, which overshoots at low rates. A larger κ
approximates the mean curvature between the prior mean and the posterior mode.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Floats, Keys
from .effects.repeats import REPEAT_LEVEL_COUNT

EMBEDDING_SIZE = 64
RECENCY_SCALE_SECONDS = 60.0


class VisitWeights(NamedTuple):
    """The scalars of the model. A training fits all of them, with these defaults as its prior."""

    variance: float = 1.0
    """Of φ · w, for an embedding of norm 1."""
    activity_variance: float = 0.3
    observed_curvature: float = 0.4
    """κ."""
    unsatisfied_value: float = 0.5
    """The response that a click counts as until its satisfaction arrives, which makes it 1."""
    recency_exponent: float = 0.1
    """A fact that is t seconds older than the newest has the weight (1 + t / RECENCY_SCALE_SECONDS)^−this."""
    gain: float = 1.0
    """Multiplies w for a visitor without a trained vector."""
    known_user_gain: float = 0.7
    """Multiplies w for a user with one."""
    trained_fact_weight: float = 0.5
    """Multiplies y − μ for the facts that such a user's vector was trained on."""
    known_user_context_gain: float = 0.7
    """Multiplies the context's vector for such a user."""

    def weigh_recency(self, seconds: Floats) -> Floats:
        """Return the weight of facts that are these `seconds` older than the visitor's newest."""
        weights: Floats = (1 + seconds / RECENCY_SCALE_SECONDS) ** -self.recency_exponent
        return weights

    def compute_response_values(self, satisfaction_rates: Floats) -> Floats:
        """Return the expected response of one click, given its probability of satisfaction."""
        return self.unsatisfied_value + (1 - self.unsatisfied_value) * satisfaction_rates


class Evidence(NamedTuple):
    """A history as weighted sums by [..., item]. Leading axes are for several visitors."""

    embeddings: Floats
    """By [..., item, dimension]."""
    observed: Floats
    expected: Floats
    residuals: Floats
    """`observed` − `expected`, with `trained_fact_weight` applied."""


@dataclass(frozen=True)
class VisitModel:
    """The defaults apply before a training has seen any visit."""

    weights: VisitWeights = field(default_factory=VisitWeights)
    embedding_variances: Floats = field(
        default_factory=lambda: np.full(EMBEDDING_SIZE, 1 / EMBEDDING_SIZE, np.float32)
    )
    """The variance of each dimension over the items. Their sum is about 1."""
    context_vectors: dict[int, Floats] = field(default_factory=dict)
    """The preference vector of each context pair key that predicts responses."""
    repeat_corrections: Floats = field(default_factory=lambda: np.ones(REPEAT_LEVEL_COUNT, np.float32))
    """Multiply a feed's repeat factors. Those are fitted without w, so they include part of its effect."""

    def infer_preferences(self, evidence: Evidence) -> Floats:
        """Return the posterior mean of w by [..., dimension], before any gain.

        A response without an exposure is a choice among all items. So the whole catalog takes the role of
        its μ, which adds `embedding_variances` to the precision and says nothing about `activity`.
        """
        weights, is_exposed = self.weights, evidence.expected > 0
        expected_share = 1 - weights.observed_curvature
        curvature = weights.observed_curvature * evidence.observed + expected_share * evidence.expected
        choice_count = np.vecdot(evidence.observed, ~is_exposed)[..., None]
        precision = 1 / weights.variance + expected_share * choice_count * self.embedding_variances
        prior_stddev = (precision**-0.5).astype(np.float32)

        # Scaled so that both the prior and the noise are standard normal. The last column is `activity`.
        noise_scale = np.sqrt(curvature + 1e-9, dtype=np.float32)
        design = np.empty((*curvature.shape, len(self.embedding_variances) + 1), np.float32)
        np.multiply(evidence.embeddings, prior_stddev[..., None, :], out=design[..., :-1])
        design[..., -1] = is_exposed * weights.activity_variance**0.5
        design *= noise_scale[..., None]
        targets = evidence.residuals.astype(np.float32) / noise_scale
        preferences: Floats = _solve_ridge(design, targets)[..., :-1] * prior_stddev
        return preferences

    def sum_context_vectors(self, pair_keys: Keys) -> Floats | None:
        """Return the sum of the vectors of `pair_keys`, or None if none of them has one."""
        vectors = [self.context_vectors[key] for key in pair_keys.tolist() if key in self.context_vectors]
        return sum(vectors[1:], vectors[0]) if vectors else None

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        vectors = self.context_vectors.items()
        return {
            "weights": self.weights._asdict(),
            "embedding_variances": self.embedding_variances.tolist(),
            "context_vectors": {key: vector.astype(float).round(4).tolist() for key, vector in vectors},
            "repeat_corrections": self.repeat_corrections.tolist(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Decode the result of `to_json`."""
        return cls(
            VisitWeights(**stored["weights"]),
            np.array(stored["embedding_variances"], np.float32),
            {int(key): np.array(vector, np.float32) for key, vector in stored["context_vectors"].items()},
            np.array(stored["repeat_corrections"], np.float32),
        )


def _solve_ridge(design: Floats, targets: Floats) -> Floats:
    """Return (I + AᵀA)⁻¹ Aᵀ b in single precision, through the smaller of AᵀA and AAᵀ."""
    if design.ndim > 2:
        return np.array([_solve_ridge(*each) for each in zip(design, targets, strict=True)])
    from scipy.linalg import lapack  # Slow to import, but numpy has no single-precision Cholesky solver.

    is_dual = len(design) < design.shape[1]
    # With a copy, numpy calls BLAS's general product, which is twice as fast here as the symmetric one.
    gram: Any = design.dot(design.T.copy()) if is_dual else design.T.dot(design.copy())
    gram.ravel()[:: len(gram) + 1] += 1
    right_side: Any = targets if is_dual else targets.dot(design)
    solved = lapack.sposv(gram.T, right_side, lower=True, overwrite_a=True)[1]
    solution: Floats = solved.dot(design) if is_dual else solved
    return solution
