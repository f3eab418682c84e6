"""The linear algebra of training: sparse products and conjugate gradients."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

ROW_BLOCK_SIZE = 65_536
MIN_DENSE_ENTRIES = 20_000
"""With fewer entries in dense columns, a separate dense product costs more than it saves."""
TOLERANCE = 1e-3
"""Conjugate gradients stop at this share of the initial squared residual."""


def to_tensor(values: NDArray[Any], device: torch.device, integer_dtype: type = np.int64) -> Tensor:
    """Return `values` on `device`, as float32 if they are floats and as `integer_dtype` otherwise."""
    dtype = np.float32 if values.dtype.kind == "f" else integer_dtype
    return torch.from_numpy(np.ascontiguousarray(values, dtype)).to(device)


def to_numpy(values: Tensor) -> NDArray[Any]:
    """Return `values` as a numpy array on the CPU."""
    return values.cpu().numpy()


class CsrTensor(NamedTuple):
    """A matrix in compressed sparse row format."""

    columns: Tensor
    row_starts: Tensor
    values: Tensor

    @classmethod
    def from_scipy(cls, matrix: csr_array, device: torch.device) -> Self:
        """Copy `matrix` to `device`."""
        return cls(*(to_tensor(part, device) for part in (matrix.indices, matrix.indptr[:-1], matrix.data)))

    def __matmul__(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self.columns, dense.contiguous(), self.row_starts, mode="sum", per_sample_weights=self.values
        )


class HybridMatrix:
    """A sparse matrix that stores its mostly nonzero columns, such as embeddings, densely for speed."""

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        dense_columns = np.flatnonzero(np.bincount(matrix.indices) > matrix.shape[0] / 4)
        if len(dense_columns) * matrix.shape[0] <= MIN_DENSE_ENTRIES:
            dense_columns = dense_columns[:0]
        sparse = csr_array(matrix, copy=True)
        sparse.data[np.isin(sparse.indices, dense_columns, kind="table")] = 0
        sparse.eliminate_zeros()
        self._dense_columns = to_tensor(dense_columns, device)
        self._dense = to_tensor(matrix[:, dense_columns].toarray(), device)
        self._sparse = CsrTensor.from_scipy(sparse, device)
        self._transposed = CsrTensor.from_scipy(csr_array(sparse.T), device)
        self._squared = (
            self._transposed._replace(values=self._transposed.values.square()),
            self._dense.square(),
        )

    def __matmul__(self, weights: Tensor) -> Tensor:
        values = self._sparse @ weights
        return (
            values.addmm_(self._dense, weights[self._dense_columns]) if len(self._dense_columns) else values
        )

    def multiply_transposed(self, values: Tensor, squared: bool = False) -> Tensor:
        """Return the transpose times `values`. With `squared`, the matrix's entries are squared first."""
        transposed, dense = self._squared if squared else (self._transposed, self._dense)
        sums = transposed @ values
        return (
            sums.index_copy_(0, self._dense_columns, (values.T @ dense).T)
            if len(self._dense_columns)
            else sums
        )


class SegmentIndex:
    """Groups examples into `size` segments by `index`, such as user. `other_index` is then their item."""

    def __init__(self, index: Tensor, other_index: Tensor, size: int) -> None:
        self.index, self.size, self._other_index, self._order = index, size, other_index, None
        if (index[1:] < index[:-1]).any():
            index, self._order = index.sort(stable=True)
            self._other_index = other_index.index_select(0, self._order)
        self._offsets = torch.searchsorted(index, torch.arange(size + 1).to(index), out_int32=True)

    def gather(self, values: Tensor) -> Tensor:
        """Return each example's entry of `values`, which are by segment."""
        return values.index_select(0, self.index)

    def segment_sum(self, values: Tensor) -> Tensor:
        """Return each segment's sum of `values`, which are by example."""
        if values.is_cuda:  # On CUDA, `index_add_` sums in any order, so training would not be reproducible.
            return torch.segment_reduce(
                self._sort_by_segment(values), "sum", offsets=self._offsets, unsafe=True
            )
        return values.new_zeros(self.size).index_add_(0, self.index, values)

    def to_csr(self, values: Tensor) -> CsrTensor:
        """Return the examples' `values` as a matrix by [index, other_index]."""
        return CsrTensor(self._other_index, self._offsets[:-1], self._sort_by_segment(values))

    def _sort_by_segment(self, values: Tensor) -> Tensor:
        return values if self._order is None else values.index_select(0, self._order)


def apply_blockwise(
    function: Callable[..., tuple[Tensor, Tensor]], *columns: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `function(*columns)`. On a CPU it runs on blocks of rows that fit in the cache."""
    if columns[0].is_cuda or len(columns[0]) <= 2 * ROW_BLOCK_SIZE:
        return function(*columns)
    results = torch.empty_like(columns[0]), torch.empty_like(columns[0])
    for first, second, *block in _split_blocks(2 * ROW_BLOCK_SIZE, *results, *columns):
        first[:], second[:] = function(*block)
    return results


def compute_row_dots(left: Tensor, left_rows: Tensor, right: Tensor, right_rows: Tensor) -> Tensor:
    """Return left[left_rows[i]] · right[right_rows[i]] for each i: in blocks on a CPU, in float16 on CUDA."""
    if left.is_cuda:
        return (left.half()[left_rows] * right.half()[right_rows]).sum(dim=1, dtype=torch.float32)
    ones, dots = torch.ones(left.shape[1]), torch.empty(len(left_rows))
    for output, left_block, right_block in _split_blocks(ROW_BLOCK_SIZE, dots, left_rows, right_rows):
        torch.mv(left.index_select(0, left_block).mul_(right.index_select(0, right_block)), ones, out=output)
    return dots


def _split_blocks(size: int, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    return zip(*(torch.split(column, size) for column in columns), strict=True)


def solve_conjugate_gradient(
    multiply: Callable[[Tensor], Tensor], target: Tensor, diagonal: Tensor, max_steps: int, dim: int | None
) -> Tensor:
    """Approximate the x with `multiply`(x) = `target`, with `diagonal` as a Jacobi preconditioner.

    With `dim`=0 each column is a separate system. With None all columns are one system.
    """
    solution, residual = torch.zeros_like(target), target
    direction = residual / diagonal
    initial_norm = squared_norm = (residual * direction).sum(dim)
    for _ in range(max_steps):
        product = multiply(direction)
        step_size = squared_norm / (direction * product).sum(dim).clamp(min=1e-30)
        solution += step_size * direction
        residual = residual - step_size * product
        preconditioned = residual / diagonal
        squared_norm, previous_norm = (residual * preconditioned).sum(dim), squared_norm
        if (squared_norm <= TOLERANCE * initial_norm).all():
            break
        direction = preconditioned + squared_norm / previous_norm.clamp(min=1e-30) * direction
    return solution
