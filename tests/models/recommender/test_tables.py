"""How the columns of real tables are read, up to the input of training."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.models import CounterfactualRecommender
from unbait.models.recommender.columns import parse_positions, parse_times
from unbait.models.recommender.fields import read_fields
from unbait.models.recommender.ids import IdIndex, list_ids
from unbait.models.recommender.interactions import build_facts, read_counts
from unbait.models.recommender.profiles import read_profiles
from unbait.models.recommender.table import Table
from unbait.scoring.outcomes import join_outcomes

NAN = float("nan")
NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()


def make_table(source):
    return Table("table", source, {})


def make_column(values):
    frame = pd.DataFrame({"x": values}) if isinstance(values, pd.Series) else pl.DataFrame({"x": values})
    return make_table(frame).get_column("x")


@pytest.mark.parametrize(
    "values",
    [
        [7, None, 8],
        [7.0, NAN, 8.0],
        ["7", "", "8"],
        [Decimal(7), None, Decimal(8)],
        pl.Series(["7", None, "8"], dtype=pl.Categorical),
        pd.Series([7, None, 8], dtype="Int32"),
        pd.Series([7, None, 8], dtype="category"),
        pd.Series(["7", None, "8"], dtype="category"),
        pd.Series([7.0, NAN, "8"]),
        pd.Series([np.int64(7), pd.NA, 8], dtype=object),
    ],
)
def test_ids_match_by_their_text(values):
    assert IdIndex(["8", 7]).find_indexes(make_column(values)).tolist() == [0, -1, 1]


def test_large_integer_and_uuid_ids_stay_distinct():
    large = [2**64 - 1, 2**64 - 2]
    for values in (pd.Series(large, dtype="uint64"), pd.Series([*large, NAN], dtype=object)):
        assert sorted(list_ids(make_column(values))) == sorted(large)
    assert list_ids(make_column(pd.Series([UUID(int=1)]))) == [str(UUID(int=1))]


@pytest.mark.parametrize(
    "values",
    [
        *([int(NEW_YEAR) * unit, None] for unit in (1, 10**3, 10**6, 10**9)),
        [20250101, None],
        [str(NEW_YEAR), ""],
        ["2025-01-01T02:00:00+02:00", None],
        ["2025-01-01 00:00:00 UTC", None],
        [date(2025, 1, 1), None],
        pd.Series([pd.Timestamp("2025-01-01 01:00", tz="Europe/Oslo"), pd.NaT]),
        pd.Series([date(2025, 1, 1), NAN]),
    ],
)
def test_times_become_unix_seconds(values):
    np.testing.assert_array_equal(parse_times(make_column(values)), [NEW_YEAR, NAN])


def test_positions_start_at_one():
    assert parse_positions(make_column([0, 1, None, 999])).tolist() == [1, 2, 0, 255]
    assert parse_positions(make_column([1, 2])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"item": [1, 2]}, [[0, 0], [1, 1], [0, 0]]),
        ({"clicks": [3, 1]}, [[0, 0], [3, 1], [0, 0]]),
        ({"clicks": [3, 0]}, [[3, 1], [3, 0], [0, 0]]),
        ({"Is Clicked": ["True", None], "liked": ["yes", "yes"]}, [[1, 1], [1, 0], [1, 0]]),
        ({"impressions": [9, None], "clicks": [2.0, 2.0], "likes": [1, None]}, [[9, 2], [2, 2], [1, 0]]),
    ],
)
def test_counts_are_read_from_the_columns_that_exist(columns, expected):
    assert np.array(read_counts(make_table(columns))).tolist() == expected


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 6), max_size=12))
def test_joined_facts_keep_each_pairs_counts(rows):
    user, item, time, satisfied, other_clicks, other_exposures = np.array([(1, 1, 0, 1, 0, 0), *rows]).T
    clicks = satisfied + other_clicks
    counts = {"exposures": clicks + other_exposures, "clicks": clicks, "satisfied": satisfied}
    table, pair = make_table({**counts, "time": time}), user * 3 + item
    facts = build_facts(table, read_counts(table), user.astype(np.uint64), item.astype(np.uint64) + 1, seed=0)
    outcomes = join_outcomes(facts)
    outcome_pair = (outcomes["user"] * 3 + outcomes["item"] - 1).astype(int)
    for name, values in counts.items():
        assert np.array_equal(np.bincount(outcome_pair, outcomes[name], 9), np.bincount(pair, values, 9))


@pytest.mark.parametrize("convert", [pl.DataFrame, pd.DataFrame, pa.table, lambda x: pa.table(x).to_pandas()])
def test_fields_keep_lists_and_embeddings_and_omit_missing_values(convert):
    columns = {
        "tags": [["a", None, "b"], []],
        "embedding": [[0.5, None, 1.5], None],
        "price": [Decimal("1.5"), None],
        "weight": [2.0, NAN],
        "updated": [date(2025, 1, 1), None],
        "author": [{"name": "Ada"}, None],
        "title": ["", None],
    }
    table = make_table(convert(columns))
    first, second = map(dict, read_fields(table, table.column_names))
    assert np.nan_to_num(first.pop("embedding")).tolist() == [0.5, 0, 1.5]
    assert first == {"tags": ["a", "b"], "price": 1.5, "weight": 2, "updated": NEW_YEAR, "author.name": "Ada"}
    assert second == {}


def test_pandas_intervals_are_categories():
    table = make_table(pd.DataFrame({"length": pd.cut([1, 50], [0.5, 1.5])}))
    assert read_fields(table, ["length"]) == [{"length": "(0.5, 1.5]"}, {}]


def test_single_column_is_not_a_table():
    with pytest.raises(TypeError, match="table must be a pandas, Polars or Arrow table, not Series"):
        make_table(pd.Series(["A report"]))


@pytest.mark.parametrize(
    ("published", "expected_time", "expected_fields"),
    [("2025-01-01", NEW_YEAR, {}), (1999, 0, {"published": 1999}), (True, 0, {"published": True})],
)
def test_published_is_a_field_only_if_it_is_no_time(published, expected_time, expected_fields):
    frame = pd.DataFrame({"published": [published]}, index=pd.Index(["a"], name="item_id"))
    profiles = read_profiles(make_table(frame), "item", make_column(["a", "b"]))
    assert profiles.published.tolist() == [expected_time, 0]
    assert list(profiles.fields.values()) == [expected_fields]


def test_unread_boolean_column_warns_that_every_row_is_a_click():
    with pytest.warns(UserWarning, match="'opened' is ignored"):
        read_counts(make_table({"user": [0, 1], "opened": [True, False]}))


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"item": None}, {}, r"interactions has no `item` column among \['user', 'clicked'\]"),
        ({"item": [1, None]}, {}, r"interactions\['item'\] must hold an id in every row, but row 1"),
        ({"item": [[1], [2]]}, {}, r"interactions\['item'\] must hold one id"),
        ({"user": [1.0, 2.0**60]}, {}, r"interactions\['user'\] must hold ids that Float64 represents"),
        ({"clicked": [1, -1]}, {}, r"interactions\['clicked'\] must hold booleans .* row 1 has -1"),
        ({"clicked": ["yes", "maybe"]}, {}, r"interactions\['clicked'\] .* row 1 has 'maybe'"),
        ({"satisfied": [0.5, 0]}, {}, r"interactions\['satisfied'\] .* row 0 has 0.5"),
        ({"clicked": [0, 0]}, {}, r"interactions\['clicked'\] has no click"),
        ({"impressions": [0, 1]}, {}, r"interactions\['clicked'\] must hold at most the row's 'impressions'"),
        ({"clicked": None, "impressions": [5, 5]}, {}, "interactions has no `clicks` column"),
        (
            {"clicked": None, "event": ["view", "click"]},
            {},
            r"interactions\['event'\] has several event types",
        ),
        ({"date": ["2025-01-31", "01/02/2025"]}, {}, r"interactions\['date'\] .* row 1 has '01/02/2025'"),
        ({"user": [], "item": [], "clicked": []}, {}, "interactions has no rows"),
        ({}, {"columns": {"click": "clicked"}}, "columns has the key 'click'"),
        ({}, {"columns": {"clicks": "opened"}}, r"columns\['clicks'\] is 'opened'"),
        ({}, {"items": {"title": ["a"]}}, "items has no `item` column"),
        ({}, {"items": {"id": ["a"]}}, r"items\['id'\] and interactions\['item'\] have no id in common"),
        ({}, {"items": {"id": [1], "image": [b"\xff"]}}, r"items\['image'\] has .* bytes in row 0"),
    ],
)
def test_invalid_table_is_refused_by_column_name(changes, arguments, message):
    columns = {"user": ["a", "b"], "item": [1, 2], "clicked": [1, 0]} | changes
    interactions = {name: values for name, values in columns.items() if values is not None}
    with pytest.raises(ValueError, match=message):
        CounterfactualRecommender("cpu").fit(interactions, **arguments)


def test_unknown_exposure_field_is_refused():
    with pytest.raises(ValueError, match="exposure_fields has 'image', but the columns of items are"):
        CounterfactualRecommender("cpu", exposure_fields="image").fit({"item": [1]}, {"item": [1]})
