"""Initial item factors: the principal components of each group of features."""

import numpy as np
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats

from .layers import DesignMatrix

SUBSPACE_ITERATIONS = 3
MAX_PCA_ITEMS = 5_000


def compute_initial_factors(design: DesignMatrix, rank: int, rng: np.random.Generator) -> Floats:
    """Return `rank` factors for each feature of `design`, by [feature, factor]."""
    matrix = design.matrix[:: design.matrix.shape[0] // MAX_PCA_ITEMS + 1]
    factors = np.zeros((len(design.groups), rank), np.float32)
    for group in np.unique(design.groups):
        columns = np.flatnonzero(design.groups == group)
        if len(columns) > 1:
            factors[columns] = _compute_principal_components(matrix[:, columns], rank, rng)
    return factors


def _compute_principal_components(matrix: csr_array, rank: int, rng: np.random.Generator) -> Floats:
    """Use subspace iteration. Each component is scaled by its singular value over the first one's."""
    mean_direction = matrix.mean(axis=0)
    mean_direction /= np.linalg.norm(mean_direction) + 1e-3
    basis = rng.standard_normal((matrix.shape[1], rank))
    for _ in range(SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
        basis -= np.outer(mean_direction, mean_direction @ basis)  # The mean distinguishes no items.
    _, singular_values, axes = np.linalg.svd(matrix @ basis, full_matrices=False)
    # Without a random rotation, every group's first component would be on the same factor.
    rotation = np.linalg.qr(rng.standard_normal((rank, len(singular_values))))[0].T
    components: Floats = basis @ axes.T * (singular_values / (singular_values[0] + 1e-3)) @ rotation
    return components
