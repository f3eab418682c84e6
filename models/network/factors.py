"""Personalization as a matrix factorization: user factors are integrated out, and item factors are fitted.

A packed symmetric matrix is its upper triangle, as one row.
"""

import torch
from torch import Tensor

from unbait.scoring.arrays import Floats

from .layers import MAX_STEP, DesignMatrix, Evidence, GaussianPriorLayer
from .sparse import solve_conjugate_gradient, to_tensor

DEVIATION_VARIANCE_SHARE = 0.5
"""The prior variance of a group's weights around their principal components, as a share of its variance."""
RELAXATION = 0.3
"""The share of the user factors' covariance in the Hessian. Less gives longer steps to the same optimum."""


class FactorLayer(GaussianPriorLayer):
    """A vector of factors for each row, linear in its features."""

    weights: Tensor
    """By [feature, factor]."""
    value: Tensor
    """By [row, factor]."""

    def compute_outer_products(self) -> Tensor:
        """Return each row's outer product with itself, packed."""
        rows, columns = _get_triangle_indexes(self.value)
        return (self.value.T[rows] * self.value.T[columns]).T

    def _unpack(self, packed: Tensor) -> Tensor:
        rows, columns = _get_triangle_indexes(self.value)
        rank = self.value.shape[1]
        indexes = rows.new_zeros(rank, rank)
        indexes[rows, columns] = indexes[columns, rows] = torch.arange(len(rows)).to(rows)
        return packed.index_select(1, indexes.flatten()).view(-1, rank, rank)

    def _update_weights(
        self, gradient: Tensor, hessian: Tensor, information: Tensor, deviation: Tensor, step_size: float
    ) -> Tensor:
        """Take a Newton step, and return how far the data determines each weight, from 0 to 1.

        `deviation` is the weights less their prior mean. The other tensors have one entry for each row.
        """
        variance: Tensor = self.group_variance[self.groups, None]
        damping = gradient.norm(dim=1, keepdim=True) / (2 * MAX_STEP)

        def multiply_hessian(weights: Tensor) -> Tensor:
            values = self.features @ weights
            products: Tensor = _multiply_batched(hessian, values) + damping * values
            return self.features.multiply_transposed(products) + weights / variance

        information = self.features.multiply_transposed(information, squared=True)
        descent = -self.features.multiply_transposed(gradient) - deviation / variance
        step = solve_conjugate_gradient(
            multiply_hessian, descent, information + 1 / variance, max_steps=6, dim=None
        )
        self.weights = self.weights + step_size * step
        self.value = self.features @ self.weights
        return information * variance / (information * variance + 1)


class UserFactors(FactorLayer):
    """The users' factors. The last columns of `design` are their ids. Row 0, the anonymous user, has none."""

    def __init__(self, design: DesignMatrix, rank: int, device: torch.device) -> None:
        super().__init__(design, 2.0, device)
        self.weights = torch.zeros(len(design.groups), rank, device=device)
        self.value = self.features @ self.weights
        self.covariance = torch.zeros(len(self.value), rank, rank, device=device)

    def pack_covariances(self) -> Tensor:
        """Return each user's posterior covariance, packed."""
        return self.covariance[:, *_get_triangle_indexes(self.value)]

    def resume(self, profile_weights: Tensor, past: Evidence) -> None:
        """Fix the `profile_weights`, and start from the factors that `past` implies."""
        self.weights[: len(profile_weights)] = profile_weights
        self.value, self.past = self.features @ self.weights, past
        self.take_newton_step(
            torch.zeros_like(past.target), torch.zeros_like(self.pack_covariances()), 1, False
        )

    def take_newton_step(
        self, gradient: Tensor, packed_hessian: Tensor, step_size: float, learn_prior: bool
    ) -> None:
        """Update the factors, given the loss's `gradient` by [user, factor] and `packed_hessian` by user."""
        user_count, rank = self.value.shape
        hessian, id_variance = self._unpack(packed_hessian), self.group_variance[-1]
        if self.past is not None:
            gradient = gradient + _multiply_batched(self.past.hessian, self.value) - self.past.target
            hessian = hessian + self.past.hessian
        self.evidence = Evidence(hessian, _multiply_batched(hessian, self.value) - gradient)
        # The full matrix matters: a personalized ranking shows each user only a few kinds of item.
        self.covariance = torch.linalg.inv(hessian + torch.eye(rank, device=gradient.device) / id_variance)
        if self.past is not None:  # With fixed profile weights, each user is a separate system.
            self.covariance[0] = 0
            descent = -gradient - self.weights[-user_count:] / id_variance
            self.weights[-user_count:] += step_size * _multiply_batched(self.covariance, descent)
            self.value = self.features @ self.weights
            return
        determined = self._update_weights(gradient, hessian, _get_diagonals(hessian), self.weights, step_size)
        determined[-user_count:] = 1 - _get_diagonals(self.covariance) / id_variance
        self.covariance[0] = determined[-user_count] = 0
        if learn_prior:
            self._refit_prior(self.weights.square().sum(dim=1), determined.sum(dim=1))


class ItemFactors(FactorLayer):
    """The items' factors.

    The prior mean of each group's weights is its principal `components` times one learned scale. That lets a
    user prefer some categories or topics long before there is enough data to learn their correlations.
    """

    def __init__(
        self,
        design: DesignMatrix,
        components: Floats,
        variance: float,
        device: torch.device,
        generator: torch.Generator,
    ) -> None:
        rank = components.shape[1]
        super().__init__(design, DEVIATION_VARIANCE_SHARE * variance / rank, device, favor_small_groups=True)
        self.components = to_tensor(components, device)
        self.scale = self._initial_scale = (self.initial_variance * rank / DEVIATION_VARIANCE_SHARE).sqrt()
        noise = torch.randn(self.components.shape, generator=generator).to(device)
        self.weights = self.compute_prior_mean() + self.initial_variance[self.groups, None].sqrt() * noise
        self.value = self.features @ self.weights

    def resume(self, weights: Tensor, prior_mean: Tensor, past: Evidence) -> None:
        """Start from the `weights` and `prior_mean` of the features. `past` implies those of any ids."""
        self.weights, self.components = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.weights[: len(weights)], self.components[: len(weights)] = weights, prior_mean
        self.scale, self.past, self.evidence = torch.ones_like(self.scale), past, past
        if len(weights) < len(self.weights):
            descent = past.target - past.hessian * (self.features @ self.weights)
            self.weights[len(weights) :] = descent / (past.hessian + 1 / self.group_variance[-1])
        self.value = self.features @ self.weights

    def take_newton_step(
        self,
        gradient: Tensor,
        packed_outer: Tensor,
        packed_covariance: Tensor,
        step_size: float,
        learn_prior: bool,
    ) -> None:
        """Update the factors, given the loss's `gradient` by [item, factor].

        The packed arguments are the users' outer products and covariances, weighted and summed for each item.
        """
        outer, covariance = self._unpack(packed_outer), self._unpack(packed_covariance)
        gradient, prior_mean = (
            gradient + _multiply_batched(covariance, self.value),
            self.compute_prior_mean(),
        )
        information = _get_diagonals(outer) + _get_diagonals(covariance)
        hessian = outer.add_(covariance, alpha=RELAXATION)
        if self.past is not None:
            gradient = gradient + self.past.hessian * self.value - self.past.target
            information = information + self.past.hessian
            _get_diagonals(hessian).add_(self.past.hessian)
        # The diagonal suffices: summed over an item's users, the Hessian is nearly isotropic.
        self.evidence = Evidence(information, information * self.value - gradient)
        determined = self._update_weights(
            gradient, hessian, information, self.weights - prior_mean, step_size
        )
        if self.past is not None:
            return
        deviation = self.weights - prior_mean
        projection, squared_norm = (
            self._sum_by_group((values * self.components).sum(dim=1))
            for values in (deviation, determined * self.components)
        )
        max_change = self._initial_scale / 3
        self.scale = self.scale + (projection / (squared_norm + 1e-3)).clamp(-max_change, max_change)
        if learn_prior:
            self._refit_prior(deviation.square().sum(dim=1), determined.sum(dim=1))

    def compute_prior_mean(self) -> Tensor:
        """Return the prior mean of the weights, by [feature, factor]."""
        prior_mean: Tensor = self.components * self.scale[self.groups, None]
        return prior_mean


def _multiply_batched(matrices: Tensor, vectors: Tensor) -> Tensor:
    return torch.bmm(matrices, vectors[:, :, None])[:, :, 0]


def _get_diagonals(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2)


def _get_triangle_indexes(vectors: Tensor) -> Tensor:
    """Return the rows and columns of the entries in a packed outer product of `vectors`."""
    return torch.triu_indices(vectors.shape[1], vectors.shape[1], device=vectors.device)
