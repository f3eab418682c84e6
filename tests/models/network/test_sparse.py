import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from unbait.models.network.sparse import (
    ROW_BLOCK_SIZE,
    HybridMatrix,
    SegmentIndex,
    apply_blockwise,
    compute_row_dots,
    solve_conjugate_gradient,
)

CPU = torch.device("cpu")


@pytest.mark.parametrize("rows", [30, 5000])
def test_hybrid_matrix_products_equal_dense_products(rows):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(rows, 24)) * (rng.random((rows, 24)) < np.tile([0, 0.02, 0.6, 1], 6))
    matrix, dense = HybridMatrix(csr_array(dense), CPU), torch.tensor(dense, dtype=torch.float32)
    weights, values = (torch.tensor(rng.normal(size=(n, 3)), dtype=torch.float32) for n in (24, rows))
    assert torch.allclose(matrix @ weights, dense @ weights, atol=1e-4)
    assert torch.allclose(matrix.multiply_transposed(values), dense.T @ values, atol=1e-2)
    assert torch.allclose(
        matrix.multiply_transposed(values, squared=True), dense.square().T @ values, atol=1e-2
    )


@pytest.mark.parametrize("index", [[0, 0, 2, 2], [2, 0, 2, 0]])
def test_segment_index_handles_sorted_and_unsorted_examples(index):
    index, other_index = (torch.tensor(each, dtype=torch.int32) for each in (index, [1, 0, 1, 2]))
    values = torch.tensor([1.0, 2, 4, 8])
    expected = torch.zeros(4, 3).index_put_((index, other_index), values, accumulate=True)
    assert torch.equal(SegmentIndex(index, other_index, 4).to_csr(values) @ torch.eye(3), expected)
    assert torch.equal(SegmentIndex(index, other_index, 4).segment_sum(values), expected.sum(dim=1))


def test_blockwise_results_equal_whole_array_results():
    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(2, 50, 4, generator=generator)
    rows, columns = torch.randint(50, (2, 5 * ROW_BLOCK_SIZE + 2), generator=generator)
    assert torch.allclose(
        compute_row_dots(left, rows, right, columns), (left @ right.T)[rows, columns], atol=1e-5
    )
    total, difference = apply_blockwise(
        lambda a, b: (a + b, (a[::2] - a[1::2]).repeat_interleave(2)), rows, columns
    )
    assert torch.equal(total, rows + columns) and torch.equal(difference[::2], rows[::2] - rows[1::2])


def test_conjugate_gradient_runs_until_slowest_column_converges():
    system = torch.tensor([[1.0, 0, 0], [0, 2, 1.9], [0, 1.9, 2]])
    expected = torch.tensor([[1.0, 0], [0, 1], [0, -3]])
    actual = solve_conjugate_gradient(system.matmul, system @ expected, system.diagonal()[:, None], 5, 0)
    assert torch.allclose(actual, expected, atol=1e-3)
