import numpy as np

from unbait.service.serving.state import field_columns
from unbait.service.serving.state.field_columns import FieldColumns
from unbait.stream.profiles.profile import Profile


def test_least_recently_used_column_is_evicted_even_after_refresh(monkeypatch):
    monkeypatch.setattr(field_columns, "_MAX_COLUMNS", 2)
    columns = FieldColumns({0: Profile({"a": 1, "b": 2, "c": 3})})
    arrays = {field: columns.get_group_codes(field, 1).base for field in "aba"}
    columns.refresh_rows(np.array([0]), 1)
    columns.get_group_codes("c", 1)
    assert columns.get_group_codes("a", 1).base is arrays["a"]
    assert columns.get_group_codes("b", 1).base is not arrays["b"]


def test_comparison_matches_only_numbers():
    values = [5, 5.5, 0, True, "5", [5]]
    columns = FieldColumns({row: Profile({"words": value}) for row, value in enumerate(values)})
    assert np.flatnonzero(columns.get_filter_mask(("words>=1",), len(values))).tolist() == [0, 1]
