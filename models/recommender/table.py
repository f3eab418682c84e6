"""One interface to pandas, Polars and Arrow tables. Neither pandas nor pyarrow is imported."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unbait.scoring.arrays import Floats

ColumnNames = Mapping[str, str | None]
"""By role, such as "user": the name of its column, or None to read no column for it."""

COLUMN_ALIASES = {
    "user": "user user_id uid visitor visitor_id customer_id reader_id session session_id",
    "item": "item item_id iid article article_id story_id news_id post_id product_id video_id movie_id",
    "exposures": "exposures impressions exposure_count impression_count",
    "clicks": "clicks clicked click is_click is_clicked click_count label",
    "satisfied": "satisfied satisfaction is_satisfied liked like likes is_like is_liked",
    "timestamp": "timestamp time ts time_ms event_time datetime date created_at",
    "position": "position pos slot rank",
}
"""By role: the column names that are recognized, in order of precedence. Case and punctuation are ignored."""


class Column(NamedTuple):
    """A table's column, with a `label` such as `interactions['clicked']` for error messages."""

    label: str
    values: pl.Series

    def require_valid(self, is_valid: pl.Series, expected: str) -> None:
        """Raise ValueError for the first row where `is_valid` is False. A null in `is_valid` passes."""
        if len(rows := is_valid.not_().arg_true()):
            value = self.values[rows[0]]
            raise ValueError(f"{self.label} must hold {expected}, but row {rows[0]} has {value!r:.60}")


class Table:
    """The argument `name` of a method: a pandas, Polars or Arrow table, or a dict or list that Polars reads.

    `columns` overrides COLUMN_ALIASES. A pandas index counts as a column if it has a name.
    """

    def __init__(self, name: str, source: Any, columns: ColumnNames) -> None:
        self.name, self._source, self.column_overrides = name, source, columns
        self._frame: Any
        if _is_instance(source, "pandas", "DataFrame"):
            levels = [level for level in source.index.names if level is not None and level not in source]
            self._frame = (source.reset_index(levels) if levels else source).rename(columns=str)
            if len(repeated := self._frame.columns[self._frame.columns.duplicated()]):
                raise ValueError(f"{name} has several columns named {repeated[0]!r}")
        elif isinstance(source, pl.LazyFrame):
            self._frame = source.collect()
        elif isinstance(source, pl.DataFrame):
            self._frame = source
        elif isinstance(source, dict | list) or _is_arrow_table(source):
            options: dict[str, Any] = {"strict": False, "infer_schema_length": None}
            self._frame = pl.DataFrame(source, **options)
        else:
            raise TypeError(f"{name} must be a pandas, Polars or Arrow table, not {type(source).__name__}")
        self.column_names: list[str] = list(self._frame.columns)

    def __len__(self) -> int:
        return len(self._frame)

    def find_name(self, aliases: Sequence[str]) -> str | None:
        """Return the name of the column that matches the first of `aliases`, or None."""
        names = {normalize_name(name): name for name in reversed(self.column_names)}
        return next((names[alias] for alias in map(normalize_name, aliases) if alias in names), None)

    def find_role(self, role: str, extra_aliases: Sequence[str] = ()) -> str | None:
        """Return the name of the column for `role`, or None."""
        if role in self.column_overrides and self.column_overrides[role] in (None, *self.column_names):
            return self.column_overrides[role]
        name = self.find_name([*COLUMN_ALIASES[role].split(), *extra_aliases])
        return None if name in self.column_overrides.values() else name

    def is_disabled(self, role: str) -> bool:
        """Return whether `columns` maps `role` to None."""
        return self.column_overrides.get(role, "") is None

    def require_role(self, role: str, extra_aliases: Sequence[str] = ()) -> str:
        """As `find_role`, but raise ValueError if there is no such column."""
        if (name := self.find_role(role, extra_aliases)) is None:
            raise ValueError(
                f"{self.name} has no `{role}` column among {self.column_names!r:.300}:"
                f' rename one, or pass columns={{"{role}": NAME}} to fit'
            )
        return name

    def get_column(self, name: str) -> Column:
        """Return the column `name`, with null for NaN. Categories and mixed types become text."""
        values = self._frame[name]
        if not isinstance(values, pl.Series):
            values = _convert_pandas_series(values)
        if values.dtype == pl.Object:
            values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
        elif values.dtype in (pl.Categorical, pl.Enum):
            values = values.cast(pl.String)
        return Column(f"{self.name}[{name!r}]", values.fill_nan(None) if values.dtype.is_float() else values)

    def get_python_values(self, name: str) -> list[Any]:
        """Return the column `name` as a list in which each value keeps its own type."""
        values = self._frame[name]
        return values.to_list() if isinstance(values, pl.Series) else _list_pandas_values(values)

    def append_columns(self, columns: Mapping[str, Floats]) -> Any:
        """Return a copy with `columns` added: pandas for pandas, Arrow for Arrow, and otherwise Polars."""
        source = self._source
        if _is_instance(source, "pandas", "DataFrame"):
            return source.assign(**columns)
        if _is_instance(source, "pyarrow", "Table"):
            source = source.drop_columns([name for name in columns if name in self.column_names])
            for name, values in columns.items():
                source = source.append_column(name, [values])
            return source
        return self._frame.with_columns(pl.Series(name, values) for name, values in columns.items())


def normalize_name(name: str) -> str:
    """Return `name` in lower case without punctuation, so that `userId` matches `user_id`."""
    return re.sub(r"[\W_]", "", name.casefold())


def _is_instance(value: object, module: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def _is_arrow_table(value: object) -> bool:
    """A single column, such as a Series, implements the Arrow stream protocol too, but has no schema."""
    return hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema")


def _list_pandas_values(series: Any) -> list[Any]:
    values = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if is_missing else value for value, is_missing in values]


def _convert_pandas_series(series: Any) -> pl.Series:
    if series.dtype != object:
        try:
            return pl.Series(pl.from_pandas(series))
        except ImportError, TypeError, ValueError:  # pyarrow is absent, or the categories have mixed types.
            pass
    values = [each.item() if isinstance(each, np.generic) else each for each in _list_pandas_values(series)]
    types = set(map(type, values)) - {type(None)}
    if len(types) < 2 or types <= {bool, int, float}:
        return pl.Series(values, strict=False)
    is_whole = [isinstance(value, float) and value.is_integer() for value in values]
    return pl.Series(
        [int(each) if whole else each for each, whole in zip(values, is_whole, strict=True)], dtype=pl.Object
    )
