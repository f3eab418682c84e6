"""k-means in numpy. Points and centroids are float32, by [point, dimension]."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints

SEEDING_ROUNDS = 16
LLOYD_ITERATIONS = 2
_DISTANCES_PER_BLOCK = 1 << 18
"""Distances are computed in blocks that fit in the CPU cache."""


def assign_points(points: Floats, centroids: Floats) -> tuple[Ints, Floats]:
    """Return the index of each point's nearest centroid, and the squared distance to it."""
    indexes, products = np.empty(len(points), np.intp), np.empty(len(points), np.float32)
    half_norms = np.vecdot(centroids, centroids) / 2
    block_size = _DISTANCES_PER_BLOCK // len(centroids) + 1
    for start in range(0, len(points), block_size):
        block = slice(start, start + block_size)
        similarities = points[block] @ centroids.T
        similarities -= half_norms
        indexes[block] = nearest = similarities.argmax(axis=1)
        products[block] = similarities[np.arange(len(nearest)), nearest]
    return indexes, np.maximum(np.vecdot(points, points) - 2 * products, 0)


def fit_centroids(points: Floats, max_count: int, tolerance: float) -> Floats:
    """Return up to `max_count` centroids: fewer, if they leave no squared distance above `tolerance`."""
    centroids = _seed_centroids(points, max_count, tolerance)
    for _ in range(LLOYD_ITERATIONS):
        indexes, _distances = assign_points(points, centroids)
        counts = np.bincount(indexes)
        counts = counts[counts > 0]
        sums = np.add.reduceat(points[indexes.argsort()], counts.cumsum() - counts)
        centroids = sums / counts[:, None].astype(np.float32)
    return centroids


def _seed_centroids(points: Floats, max_count: int, tolerance: float) -> Floats:
    """k-means++ in rounds. Each samples points in proportion to their squared distance from the seeds."""
    rng, seeds = np.random.default_rng(0), points[:1]
    _, distances = assign_points(points, seeds)
    while len(seeds) < max_count and len(distant := np.flatnonzero(distances > tolerance)):
        count = min(max_count // SEEDING_ROUNDS + 1, max_count - len(seeds))
        priorities = rng.standard_exponential(len(distant)) / distances[distant]
        new_seeds = points[distant[priorities.argsort()[:count]]]
        distances = np.minimum(distances, assign_points(points, new_seeds)[1])
        seeds = np.vstack([seeds, new_seeds])
    return seeds
