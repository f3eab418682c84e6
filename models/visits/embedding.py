"""Reduces the kernel of the items' fields to EMBEDDING_SIZE dimensions, and corrects it from co-clicks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.visit_model import EMBEDDING_SIZE

from .responses import ResidualMatrices

MAX_PCA_ITEMS = 10_000
SUBSPACE_ITERATIONS, OVERSAMPLING = 2, 24
CONJUGATE_GRADIENT_STEPS = 4
CORRECTION_VARIANCE = 1 / EMBEDDING_SIZE
"""Of each weight's correction. Over all dimensions, that makes it as large as the kernel itself."""
_BLOCK_SIZE = 8_192


class LinearEmbedding(NamedTuple):
    """An item's embedding is its features times `feature_vectors`, plus its row of `item_vectors`."""

    feature_vectors: Floats
    item_vectors: Floats

    def embed_items(self, features: csr_array) -> Floats:
        """Return the embeddings by [item, dimension]."""
        embeddings: Floats = features @ self.feature_vectors + self.item_vectors
        return embeddings


def compute_principal_axes(features: csr_array, item_weights: Floats, rng: np.random.Generator) -> Floats:
    """Return orthonormal axes by [feature, dimension]. Beyond the rank of `features` they are 0."""
    stride = len(item_weights) // MAX_PCA_ITEMS + 1
    sample, shares = features[::stride], item_weights[::stride] / item_weights[::stride].sum()
    mean, scales = (shares @ sample).astype(np.float32), np.sqrt(shares, dtype=np.float32)[:, None]

    def project(basis: Floats) -> Floats:
        scores: Floats = scales * (sample @ basis - mean @ basis)
        return scores

    def combine(scores: Floats) -> Floats:
        basis: Floats = sample.T @ (scales * scores) - np.outer(mean, scales.T @ scores)
        return basis

    scores: Floats = rng.standard_normal((len(shares), EMBEDDING_SIZE + OVERSAMPLING), np.float32)
    for _ in range(SUBSPACE_ITERATIONS):
        scores = _orthonormalize(project(combine(scores)))
    axes = _orthonormalize(combine(scores))[:, :EMBEDDING_SIZE]
    return np.pad(axes, ((0, 0), (0, EMBEDDING_SIZE - axes.shape[1])))


def correct_embedding(
    features: csr_array, prior: Floats, current: LinearEmbedding, item_variance: float, data: ResidualMatrices
) -> LinearEmbedding:
    """Take one Newton step on how well each visitor's other residuals predict each residual.

    The feature vectors have the prior mean `prior`. An item's own vector has the prior mean 0, and counts as
    a feature whose square is `item_variance`.
    """
    if not data.expected.nnz:
        return LinearEmbedding(prior, np.zeros_like(current.item_vectors))
    embeddings, variances, rotation = _rotate_to_principal_axes(current.embed_items(features), data)
    gradient, second_moments = _differentiate(embeddings, variances, data)

    # The quadratic model is in the whole correction, and each dimension is a separate ridge regression.
    curvature = np.outer(data.expected.sum(axis=0), second_moments)
    feature_correction = (current.feature_vectors - prior) @ rotation
    targets = gradient + curvature * (features @ feature_correction + current.item_vectors @ rotation)
    own_variance = item_variance * CORRECTION_VARIANCE
    attenuation = 1 / (1 + curvature * own_variance)  # From eliminating the items' own vectors.
    feature_correction = _solve_ridge(features, curvature * attenuation, targets * attenuation)
    item_vectors = own_variance * attenuation * (targets - curvature * (features @ feature_correction))
    return LinearEmbedding(prior + feature_correction @ rotation.T, item_vectors @ rotation.T)


def measure_prediction(embeddings: Floats, data: ResidualMatrices) -> float:
    """Return the gain in log likelihood from predicting each residual by its visitor's other ones."""
    if not data.expected.nnz:
        return 0.0
    embeddings, variances, _ = _rotate_to_principal_axes(embeddings, data)
    predictions = _predict_residuals(embeddings, variances, data)[0]
    # Each pair of residuals is counted twice.
    return float((data.residuals.data - data.expected.data * predictions / 2) @ predictions / 2)


def _rotate_to_principal_axes(embeddings: Floats, data: ResidualMatrices) -> tuple[Floats, Floats, Floats]:
    """Return the centered and rotated embeddings, their variances over the exposures, and the rotation."""
    shares = data.expected.sum(axis=0) / data.expected.sum()
    centered = embeddings - shares @ embeddings
    variances, rotation = np.linalg.eigh(centered.T @ (centered * shares[:, None]))
    return centered @ rotation, np.maximum(variances, 0), rotation


def _predict_residuals(
    embeddings: Floats, variances: Floats, data: ResidualMatrices
) -> tuple[Floats, Floats, Floats]:
    """Return each entry's log factor from its visitor's other entries, and the visitors' posteriors.

    Those are means and variances by [visitor, dimension]. Each covariance is taken as that of average
    exposures, which is diagonal on principal axes with `variances`. That saves a solve for each visitor.
    """
    covariances = 1 / (1 + np.outer(data.expected.sum(axis=1), variances))
    vectors, visitors, items = (
        (data.residuals @ embeddings) * covariances,
        data.visitors,
        data.expected.indices,
    )
    own_effects = data.residuals.data * _multiply_rows(covariances, visitors, np.square(embeddings), items)
    return _multiply_rows(vectors, visitors, embeddings, items) - own_effects, vectors, covariances


def _differentiate(embeddings: Floats, variances: Floats, data: ResidualMatrices) -> tuple[Floats, Floats]:
    """Return the gradient by [item, dimension], and the mean square of the visitors' vectors."""
    predictions, vectors, covariances = _predict_residuals(embeddings, variances, data)
    errors, totals = data.residuals.data - data.expected.data * predictions, data.expected.sum(axis=1)
    gradient = data.with_values(errors).T @ vectors
    gradient -= (data.with_values(errors * data.residuals.data).T @ covariances) * embeddings
    return gradient, totals @ np.square(vectors) / totals.sum()


def _multiply_rows(left: Floats, left_rows: Ints, right: Floats, right_rows: Ints) -> Floats:
    """Return the inner product of each pair of rows, in blocks that stay in the CPU cache."""
    blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, len(left_rows), _BLOCK_SIZE)]
    return np.concatenate(
        [np.vecdot(left.take(left_rows[block], 0), right.take(right_rows[block], 0)) for block in blocks]
    )


def _solve_ridge(features: csr_array, curvature: Floats, targets: Floats) -> Floats:
    """Solve (Xᵀ diag(h) X + I / CORRECTION_VARIANCE) w = Xᵀ t for each column, by conjugate gradients."""
    diagonal = features.power(2).T @ curvature + 1 / CORRECTION_VARIANCE
    remainder = features.T @ targets
    solution, direction = np.zeros((2, *remainder.shape), np.float32)
    previous_norms = np.ones(remainder.shape[1], np.float32)
    for _ in range(CONJUGATE_GRADIENT_STEPS):
        preconditioned = remainder / diagonal
        norms = np.einsum("fd,fd->d", remainder, preconditioned) + 1e-20
        direction, previous_norms = preconditioned + direction * (norms / previous_norms), norms
        product = features.T @ (curvature * (features @ direction)) + direction / CORRECTION_VARIANCE
        step = norms / (np.einsum("fd,fd->d", direction, product) + 1e-20)
        solution, remainder = solution + step * direction, remainder - step * product
    return np.asarray(solution)


def _orthonormalize(columns: Floats) -> Floats:
    """Return the left singular vectors of `columns`, largest first, without those that are rounding error."""
    precise = columns.astype(float)
    squares, axes = np.linalg.eigh(precise.T @ precise)
    is_kept = squares > max(1e-9 * squares.max(initial=0), 1e-12)
    scaled_axes: Floats = axes[:, is_kept] / np.sqrt(squares[is_kept])
    basis: Floats = precise @ scaled_axes[:, ::-1]
    return basis.astype(np.float32)
