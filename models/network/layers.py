"""Linear layers with Gaussian priors, trained by Newton steps, that learn their own regularization.

A layer gives each user or item a value from its features and its id. The prior variance of each group of
features follows MacKay's rule (1992): Σw² over the number of weights that the data determines. So a small
site and a large one need no different settings.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, hstack
from torch import Tensor

from unbait.scoring.arrays import Ints, Mask

from .sparse import HybridMatrix, SegmentIndex, to_tensor

MAX_STEP = 1.5
"""In logits. An unbounded Newton step overshoots when it starts far from the optimum."""


class Evidence(NamedTuple):
    """Examples summarized as a quadratic loss in each row's value v: ½ vᵀ·`hessian`·v − `target`ᵀ·v.

    It excludes the prior, so the evidence of disjoint examples adds up.
    """

    hessian: Tensor
    target: Tensor


@dataclass(frozen=True)
class DesignMatrix:
    """The features of all users or all items by [row, column], and each column's group."""

    matrix: csr_array
    groups: Ints
    _device_matrices: dict[torch.device, HybridMatrix] = field(default_factory=dict, init=False, repr=False)

    def to_device(self, device: torch.device) -> HybridMatrix:
        """Return the matrix on `device`. It is cached, so that layers with the same design share it."""
        if device not in self._device_matrices:
            self._device_matrices[device] = HybridMatrix(self.matrix, device)
        return self._device_matrices[device]

    def select_columns(self, columns: Mask) -> Self:
        """Return a design with only these `columns`."""
        return type(self)(self.matrix[:, np.flatnonzero(columns)], self.groups[columns])

    def append_id_columns(self, has_id: Mask) -> Self:
        """Return a design with a new group: a one-hot column for each row, all zero unless it `has_id`."""
        ids = diags_array(has_id.astype(np.float32))
        groups = np.append(self.groups, np.full(len(has_id), self.groups.max(initial=0) + 1))
        return type(self)(csr_array(hstack([self.matrix, ids])), groups)


class GaussianPriorLayer:
    """A layer's features and the prior variance of each of their groups.

    The groups start with equal shares of `variance`, or with larger shares if they are small and
    `favor_small_groups` is set.
    """

    past: Evidence | None = None
    """The evidence of earlier trainings, in a resumed layer. Such a layer keeps its prior variances."""
    evidence: Evidence | None = None
    """`past` plus the evidence of the examples in the last Newton step."""

    def __init__(
        self, design: DesignMatrix, variance: float, device: torch.device, favor_small_groups: bool = False
    ) -> None:
        self.features = design.to_device(device)
        _, groups, sizes = np.unique(design.groups, return_inverse=True, return_counts=True)
        self.groups = to_tensor(groups, device)
        self._sum_by_group = SegmentIndex(self.groups, self.groups, len(sizes)).segment_sum
        share = 1 / np.clip(sizes, 16, 64) if favor_small_groups else np.ones(len(sizes))
        self.initial_variance = to_tensor(variance * np.minimum(share / share.sum(), 0.5), device)
        self.group_variance = self.initial_variance

    def _refit_prior(self, squared_weights: Tensor, determined: Tensor) -> None:
        """Apply MacKay's rule. A group with few `determined` weights tends to `initial_variance` / 10."""
        numerator = self._sum_by_group(squared_weights) + self.initial_variance / 20
        variance = numerator / (self._sum_by_group(determined) + 1 / 2)
        self.group_variance = variance.clamp(self.group_variance / 3, self.group_variance * 3)
