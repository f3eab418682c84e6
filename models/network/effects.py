"""Main effects: one number for each user or item."""

import torch
from torch import Tensor

from .layers import MAX_STEP, DesignMatrix, Evidence, GaussianPriorLayer
from .sparse import solve_conjugate_gradient

PROBE_COUNT = 7


class MainEffects(GaussianPriorLayer):
    """Each row's effect is a `prediction` from its features plus a `residual`. `scale` is a typical size.

    How far the data determines each weight is estimated by also fitting probes, which are data sets simulated
    from the prior. Unlike a diagonal approximation, that is correct for correlated features, such as words.
    """

    def __init__(
        self, design: DesignMatrix, scale: float, device: torch.device, generator: torch.Generator
    ) -> None:
        super().__init__(design, 0.3 * scale**2, device)
        row_count, column_count = design.matrix.shape
        self.scale = scale
        self.residual_variance = torch.tensor(0.2 * scale**2, device=device)
        self.prediction = torch.zeros(row_count, device=device)
        self.residual = torch.zeros(row_count, device=device)
        self.prediction_error = 0.0
        """The mean squared error of `prediction`."""
        # Column 0 is fitted to the real data, and each other column to one probe.
        self._fitted_weights = torch.zeros(column_count, 1 + PROBE_COUNT, device=device)
        self._probe_weights = torch.randn(column_count, PROBE_COUNT, generator=generator).to(device)
        self._probe_noise = torch.randn(row_count, PROBE_COUNT, generator=generator).to(device)
        self._has_fixed_weights = False

    @property
    def weights(self) -> Tensor:
        return self._fitted_weights[:, 0]

    @property
    def value(self) -> Tensor:
        return self.prediction + self.residual

    def resume(self, weights: Tensor, past: Evidence, fix_weights: bool) -> None:
        """Start from `weights` and the residuals that `past` implies. With `fix_weights`, fit only those."""
        self._fitted_weights, self._has_fixed_weights = weights[:, None], fix_weights
        self.past = self.evidence = past
        self.prediction = (self.features @ self._fitted_weights)[:, 0]
        self.residual = (past.target - past.hessian * self.prediction) / (
            past.hessian + 1 / self.residual_variance
        )

    def take_newton_step(self, value: Tensor, gradient: Tensor, hessian: Tensor, step_size: float) -> None:
        """Move `step_size` of the way to the optimum of the loss's quadratic approximation around `value`.

        `value`, `gradient` and the diagonal `hessian` have one entry for each row.
        """
        if self.past is not None:
            gradient = gradient + self.past.hessian * value - self.past.target
            hessian = hessian + self.past.hessian
        self.evidence = Evidence(hessian, hessian * value - gradient)
        hessian = hessian.maximum(gradient.abs() / (MAX_STEP * self.scale) - 1 / self.residual_variance)
        shrinkage = 1 / (1 + self.residual_variance * hessian)  # The residuals are solved in closed form.
        row_weight = (hessian * shrinkage)[:, None]
        targets = ((hessian * value - gradient) * shrinkage)[:, None]
        if self.past is None:
            stddev = self.group_variance[self.groups, None].sqrt()
            probe_values = self.features @ (stddev * self._probe_weights)
            probe_targets = row_weight * probe_values + row_weight.sqrt() * self._probe_noise
            targets = torch.cat([targets, probe_targets], dim=1)
        if not self._has_fixed_weights:
            self._fitted_weights = self._fitted_weights + step_size * self._solve_step(row_weight, targets)
        fitted = self.features @ self._fitted_weights
        residuals = self.residual_variance * (targets - row_weight * fitted)
        self.prediction = fitted[:, 0].contiguous()
        self.residual = self.residual.lerp(residuals[:, 0], step_size)
        if self.past is None:
            self.prediction_error = float((fitted[:, 1:] - probe_values).square().mean())
            self._refit_variances(residuals[:, 1:])

    def _solve_step(self, row_weight: Tensor, targets: Tensor) -> Tensor:
        """Return the Newton step of the weights, for each column of `targets`."""
        variance = self.group_variance[self.groups, None]

        def multiply_hessian(weights: Tensor) -> Tensor:
            return (
                self.features.multiply_transposed(row_weight * (self.features @ weights)) + weights / variance
            )

        diagonal = self.features.multiply_transposed(row_weight, squared=True) + 1 / variance
        descent = self.features.multiply_transposed(targets) - multiply_hessian(self._fitted_weights)
        return solve_conjugate_gradient(multiply_hessian, descent, diagonal, max_steps=12, dim=0)

    def _refit_variances(self, probe_residuals: Tensor) -> None:
        variance = self.group_variance[self.groups]
        determined = (self._fitted_weights[:, 1:].square().mean(dim=1) / variance).clamp(max=1)
        self._refit_prior(self.weights.square(), determined)
        determined_residuals = probe_residuals.square().mean(dim=1).sum() / self.residual_variance
        self.residual_variance = (self.residual.square().sum() + 0.4 * self.scale**2) / (
            determined_residuals + 2
        )
