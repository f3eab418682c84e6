"""Item features from the click graph: a linear counterpart of the graph convolution in the paper's MMGCN.

An item's neighbors are the items whose sets of clicking users have the highest cosine similarity to its own.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from unbait.models.data.dataset import TrainingExamples
from unbait.models.network.cr import FeatureMatrices
from unbait.models.network.initialization import compute_initial_factors
from unbait.models.network.layers import DesignMatrix
from unbait.scoring.arrays import Floats, Mask

NEIGHBOR_COUNT = 20
COMPONENT_COUNT = 32
SIMILARITIES_PER_BLOCK = 4_000_000


def append_neighbor_features(
    features: FeatureMatrices, clicks: TrainingExamples, seed: int
) -> FeatureMatrices:
    """Add three groups: the neighbors' ids, their mean content features and their mean exposure features.

    As in MMGCN, only the last group is an input of the exposure branch.
    """
    items, is_exposure = features.items, features.is_exposure_column
    neighbors = find_neighbors(clicks, items.matrix.shape[0])

    def average_components(columns: Mask) -> csr_array:
        design = items.select_columns(columns)
        loadings = compute_initial_factors(design, COMPONENT_COUNT, np.random.default_rng(seed))
        components = design.matrix @ loadings
        means: Floats = neighbors @ (components - components.mean(axis=0))
        return csr_array(means / (np.linalg.norm(means, axis=1).mean() + 1e-9))

    # The square root gives each row of ids a norm of 1, as the other groups have.
    blocks = [neighbors.sqrt(), average_components(~is_exposure), average_components(is_exposure)]
    block_index = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    matrix: csr_array = csr_array(hstack([items.matrix, *blocks]).astype(np.float32))
    return replace(
        features,
        items=DesignMatrix(matrix, np.append(items.groups, items.groups.max() + 1 + block_index)),
        is_exposure_column=np.append(is_exposure, block_index == len(blocks) - 1),
        is_constant_column=np.append(features.is_constant_column, np.zeros(len(block_index), bool)),
    )


def find_neighbors(clicks: TrainingExamples, item_count: int) -> csr_array:
    """Return weights by [item, neighbor], proportional to similarity. A row sums to 1, or is empty."""
    weights = np.bincount(clicks.item)[clicks.item] ** -0.5
    shape = item_count, int(clicks.user.max()) + 1
    users_by_item = csr_array((weights, (clicks.item, clicks.user)), shape=shape)
    items_by_user = csr_array(users_by_item.T)
    block_size, blocks = SIMILARITIES_PER_BLOCK // item_count + 1, []
    for start in range(0, item_count, block_size):
        similarities = (users_by_item[start : start + block_size] @ items_by_user).toarray()
        np.fill_diagonal(similarities[:, start:], 0)
        kept_count = min(NEIGHBOR_COUNT, item_count)
        distant = np.argpartition(similarities, -kept_count)[:, :-kept_count]
        np.put_along_axis(similarities, distant, 0, axis=1)
        blocks.append(csr_array(similarities / (similarities.sum(axis=1, keepdims=True) + 1e-12)))
    return csr_array(vstack(blocks))
