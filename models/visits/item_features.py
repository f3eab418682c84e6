"""Selects the features by which items are similar, and scales each group by its fitted kernel weight."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from unbait.models.data.headline_effects import STORY_FIELD
from unbait.models.features.vectorizer import FeatureGroup, FieldVectorizer
from unbait.scoring.arrays import Floats, Ints, Keys, Mask
from unbait.scoring.model import EmbeddingTable
from unbait.scoring.personalization.hashed_embedding import compute_sign_vectors

from .embedding import compute_principal_axes
from .kernel_weights import PRIOR_WEIGHTS, compute_prior_weights, fit_kernel_weights
from .responses import ResidualMatrices

MIN_CONTENT_VARIANCE = 0.15
"""If content fields give preferences less variance than this, exposure fields are used too."""
MIN_HASHED_SHARE, MIN_HASHED_FEATURES = 0.2, 16
"""See `compute_prior_vectors`."""


class KernelFeatures(NamedTuple):
    """Features by [item, column] whose inner product is the kernel, and what each column stands for."""

    matrix: csr_array
    groups: list[FeatureGroup]
    column_groups: Ints
    column_keys: Keys
    group_weights: Floats
    is_category_column: Mask
    """Which columns are values of content fields, such as a topic or a tag."""

    @property
    def variance(self) -> float:
        """The mean of the kernel's diagonal, after centering."""
        matrix = self.matrix
        return float(matrix.power(2).sum() / matrix.shape[0] - np.square(matrix.mean(axis=0)).sum())

    def compute_prior_vectors(self, item_weights: Floats, rng: np.random.Generator) -> Floats:
        """Return the principal axes by [column, dimension], with hashed vectors for what they leave out.

        With hundreds of topics, the axes cover only the common ones. A hashed vector adds noise of 1/8 to
        every similarity, so only a large group gets them, and only if one match is much of the kernel.
        """
        matrix = self.matrix
        vectors = compute_principal_axes(matrix, item_weights, rng)
        match_sizes = matrix.power(2).sum(axis=0) / np.maximum(matrix.count_nonzero(axis=0), 1)
        is_hashed = match_sizes > MIN_HASHED_SHARE * self.variance
        is_hashed &= np.bincount(self.column_groups)[self.column_groups] > MIN_HASHED_FEATURES
        missing_shares = np.maximum(1 - np.square(vectors[is_hashed]).sum(axis=1, keepdims=True), 0)
        vectors[is_hashed] += np.sqrt(missing_shares) * compute_sign_vectors(self.column_keys[is_hashed])
        return vectors

    def split_by_group(self, vectors: Floats) -> dict[FeatureGroup, EmbeddingTable]:
        """Convert `vectors` by [column, dimension] to those of the vectorizer's unscaled features."""
        tables = {}
        for index, (group, weight) in enumerate(zip(self.groups, self.group_weights.tolist(), strict=True)):
            in_group = self.column_groups == index
            tables[group] = EmbeddingTable(self.column_keys[in_group], vectors[in_group] * weight**0.5)
        return tables


def select_kernel_features(
    vectorizer: FieldVectorizer,
    matrix: csr_array,
    is_exposure_column: Mask,
    data: ResidualMatrices,
    rng: np.random.Generator,
) -> KernelFeatures:
    """`matrix` is from `vectorizer`. Headlines are a last resort, as their similarity is partly style."""
    all_groups, all_column_groups = list(vectorizer.vocabulary), vectorizer.column_groups
    all_keys = np.concatenate(list(vectorizer.vocabulary.values()))
    is_usable = np.array([kind in PRIOR_WEIGHTS and name != STORY_FIELD for name, kind in all_groups])
    # A feature that every item has at one value distinguishes none.
    is_varying = matrix.power(2).mean(axis=0) - np.square(matrix.mean(axis=0)) > 1e-6 * matrix.mean(axis=0)
    is_candidate = is_usable[all_column_groups] & is_varying
    is_category_column = np.array([kind == "values" for _, kind in all_groups])[all_column_groups]
    is_category_column &= ~is_exposure_column

    def fit_columns(is_selected: Mask) -> KernelFeatures:
        group_indexes, column_groups = np.unique(all_column_groups[is_selected], return_inverse=True)
        groups, selected = [all_groups[index] for index in group_indexes], matrix[:, is_selected]
        weights = fit_kernel_weights(selected, column_groups, compute_prior_weights(groups), data, rng)
        scaled = csr_array(selected @ diags_array(np.sqrt(weights, dtype=np.float32)[column_groups]))
        keys, is_category = all_keys[is_selected], is_category_column[is_selected]
        return KernelFeatures(scaled, groups, column_groups, keys, weights, is_category)

    content = fit_columns(is_candidate & ~is_exposure_column)
    if content.variance >= MIN_CONTENT_VARIANCE or not (is_candidate & is_exposure_column).any():
        return content
    return fit_columns(is_candidate)
