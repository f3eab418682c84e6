import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.scoring.retrieval.block_index import BlockIndex

VALUE_AND_CELL = st.tuples(st.sampled_from([-np.inf, -2.0, -1.0, 0.5]), st.integers(0, 2))


def assert_consistent(index, expected):
    """`expected` has the value and the cell by row."""
    slots = index.get_rows(np.arange(len(index.block_maxima)))
    assert sorted(slots[slots >= 0]) == sorted(row for row, (value, _) in expected.items() if value > -np.inf)
    for rows, maximum, cell in zip(slots.tolist(), index.block_maxima, index.block_cells, strict=True):
        members = [expected[row] for row in rows if row >= 0]
        assert maximum == max((value for value, _ in members), default=-np.inf)
        assert {member_cell for _, member_cell in members} <= {cell}


@settings(max_examples=40)
@given(st.lists(st.dictionaries(st.integers(0, 120), VALUE_AND_CELL, min_size=1), max_size=6))
def test_blocks_hold_each_present_row_once_under_an_exact_maximum(updates):
    values, cells = np.append(np.linspace(-3, 0, 60), -np.inf).astype(np.float32), np.arange(61) % 3
    expected = dict(enumerate(zip(values.tolist(), cells.tolist(), strict=True)))
    index = BlockIndex(values, cells)
    for update in updates:
        new_values, new_cells = zip(*update.values(), strict=True)
        index.update_rows(np.array(list(update)), np.array(new_values), np.array(new_cells))
        expected |= update
    assert_consistent(index, expected)


def test_repeated_moves_leave_a_bounded_number_of_blocks():
    index = BlockIndex(np.array([0, -np.inf], np.float32), np.zeros(2, np.int16))
    for step in range(1, 1200):
        index.update_rows(np.array([0]), np.zeros(1), np.array([step % 2]))
    assert len(index.block_maxima) < 1000
    assert_consistent(index, {0: (0, 1)})
