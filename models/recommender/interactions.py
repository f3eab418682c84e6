"""Converts a table of interactions to the facts that the daemon's counting produces from events."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

from unbait.scoring.arrays import Floats, Keys, Records
from unbait.scoring.facts import CLICK, EXPOSURE, FACT, FLAG_STATED, SATISFACTION

from .columns import parse_counts, parse_positions, parse_times
from .table import COLUMN_ALIASES, Table

FEED_KEY = 1
"""All interactions belong to one feed."""
DEFAULT_TIME = 1e9
"""The time of every row in a table without timestamps, so that no count decays."""
_EVENT_TYPE_ALIASES = ("event", "event_type", "type", "action", "interaction", "interaction_type")


class InteractionCounts(NamedTuple):
    """Each row's counts, in the order of the fact kinds EXPOSURE, CLICK and SATISFACTION."""

    exposures: Floats
    clicks: Floats
    satisfied: Floats


def read_counts(table: Table) -> InteractionCounts:
    """Read the columns `exposures`, `clicks` and `satisfied`, each of which is optional.

    Without `exposures`, each row is an exposure if some row has no click. Without `clicks`, each row is one.
    """
    names = [table.find_role(role) for role in InteractionCounts._fields]
    exposures, clicks, satisfied = (
        None if name is None else parse_counts(table.get_column(name)) for name in names
    )
    if clicks is None:
        if exposures is not None:
            table.require_role("clicks")
        _check_rows_are_clicks(table)
        clicks = np.ones(len(table))
    if not (clicks := np.nan_to_num(clicks)).any():
        raise ValueError(f"{table.name}[{names[1]!r}] has no click, so there is nothing to learn from")
    if exposures is None:
        exposures = np.zeros(len(table)) if clicks.all() else np.maximum(clicks, 1)
    else:
        is_valid = pl.Series(~(clicks > exposures))
        table.get_column(str(names[1])).require_valid(is_valid, f"at most the row's {names[0]!r}")
        exposures = np.where(np.isnan(exposures), np.maximum(clicks, 1), exposures)
    # As in the daemon, a satisfaction counts once for each click.
    satisfied = np.zeros(len(table)) if satisfied is None else np.minimum(np.nan_to_num(satisfied), clicks)
    return InteractionCounts(exposures, clicks, satisfied)


def build_facts(table: Table, counts: InteractionCounts, users: Keys, items: Keys, seed: int) -> Records:
    """Return a FACT for each nonzero count. `users` and `items` have each row's key, and user 0 is anonymous.

    Rows with equal times are shuffled by `seed`, since training validates on the last ones and a table may be
    sorted by item or by outcome.
    """
    rows = np.zeros(len(table), FACT)
    rows["feed"], rows["user"], rows["item"], rows["time"] = FEED_KEY, users, items, _read_times(table)
    if name := table.find_role("position"):
        rows["position"] = parse_positions(table.get_column(name))
    # A ranking key links a single exposure to its responses. Larger counts are stated totals.
    is_total = np.maximum(counts.exposures, counts.clicks) > 1
    rows["ranking"] = np.arange(1, len(rows) + 1) * ~is_total
    rows["flags"] = FLAG_STATED * is_total

    order = np.random.default_rng(seed).permutation(len(rows))
    order = order[np.argsort(rows["time"][order], kind="stable")]
    amounts = np.column_stack(counts)[order]
    row_index, kind_index = np.nonzero(amounts)
    facts = rows.take(order[row_index])
    facts["kind"] = np.array([EXPOSURE, CLICK, SATISFACTION])[kind_index]
    facts["amount"] = amounts[row_index, kind_index]
    return facts


def _read_times(table: Table) -> Floats | float:
    """A row without a time gets the median. A counter treats 0 as no time, so steps from 0 are shifted."""
    if (name := table.find_role("timestamp")) is None:
        return DEFAULT_TIME
    times = parse_times(table.get_column(name))
    if (is_missing := np.isnan(times)).all():
        return DEFAULT_TIME
    times = np.where(is_missing, np.median(times[~is_missing]), times)
    shifted: Floats = times + max(1 - float(times.min()), 0)
    return shifted


def _check_rows_are_clicks(table: Table) -> None:
    """Refuse a log of mixed event types, and warn of an unread column that may hold the clicks."""
    if table.is_disabled("clicks"):
        return
    hint = 'pass columns={"clicks": None} to fit if every row is a click'
    if (name := table.find_name(_EVENT_TYPE_ALIASES)) and table.get_column(name).values.n_unique() > 1:
        raise ValueError(
            f"{table.name}[{name!r}] has several event types. Convert the table to one row for each exposure,"
            f" with the columns `clicked` and `satisfied`, or {hint}"
        )
    for name in sorted(set(table.column_names) - set(map(table.find_role, COLUMN_ALIASES))):
        values = table.get_column(name).values
        if (values.dtype.is_numeric() or values.dtype == pl.Boolean) and set(values.unique()) - {None} == {
            0,
            1,
        }:
            warnings.warn(
                f"{table.name} has no `clicks` column, so every row is a click and {name!r} is ignored."
                f' Pass columns={{"clicks": "{name}"}} if it holds the clicks, or {hint}',
                stacklevel=4,
            )
