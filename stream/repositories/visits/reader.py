"""Reads one visitor's history from the visit store, for a request."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Keys, Records
from unbait.scoring.facts import CLICK
from unbait.scoring.visits import VISIT_FACT
from unbait.stream.counting.visit_facts import MAX_HISTORY_SESSIONS, limit_history

from .buckets import EXPOSURES, FACT_ROW, JOINS, RESPONSES

MAX_CLICK_SESSIONS = 32
"""A user's clicked items include those of this many sessions."""

type ValueFetcher = Callable[[list[str]], Awaitable[Sequence[bytes | None]]]
"""Returns the values of the keys with the given names."""

# numpy copies a void field in one step, and a record field by field.
_OPAQUE_FACT_ROW = np.dtype([*FACT_ROW.descr[:-1], ("fact", f"V{VISIT_FACT.itemsize}")])


class VisitorState(NamedTuple):
    history: Records | None
    """VISIT_FACT rows, oldest first, or None if there are none."""
    clicked_keys: Keys | None
    """The keys of the items that the visitor has clicked in any feed, or None if they were not requested."""


async def read_visitor(
    fetch_values: ValueFetcher, user: int, session: int, with_clicks: bool
) -> VisitorState:
    """The combined state of the visitor keys `user` and `session`, and of the sessions joined to `user`.

    Either key may be 0. It takes a second round trip only if `user` is joined to other sessions.
    """
    visitors = [key for key in dict.fromkeys((user, session)) if key]
    key_names = _list_key_names(visitors, visitors)
    values = await fetch_values([*key_names, JOINS.get_key_name(user)] if user else key_names)
    encoded = _select_facts(visitors * 2, values)
    if user and values[-1]:
        joins = JOINS.decode_rows(values[-1])
        newest_first = dict.fromkeys(joins["session"][joins["visitor"] == user][::-1].tolist())
        if joined := [key for key in newest_first if key not in visitors]:
            exposed = joined[:MAX_HISTORY_SESSIONS]
            responding = joined[:MAX_CLICK_SESSIONS] if with_clicks else exposed
            values = await fetch_values(_list_key_names(exposed, responding))
            joined_facts = _select_facts(exposed + responding, values)
            history_count = 2 * len(exposed)
            return _build_state(
                encoded + joined_facts[:history_count], joined_facts[history_count:], with_clicks
            )
    return _build_state(encoded, [], with_clicks)


def _list_key_names(exposed: list[int], responding: list[int]) -> list[str]:
    return [*map(EXPOSURES.get_key_name, exposed), *map(RESPONSES.get_key_name, responding)]


def _select_facts(visitors: list[int], values: Sequence[bytes | None]) -> list[bytes]:
    """The encoded VISIT_FACT rows of each of `visitors`, from its bucket in `values`."""
    selected = []
    for visitor, value in zip(visitors, values, strict=False):
        rows = np.frombuffer(value or b"", _OPAQUE_FACT_ROW)
        selected.append(rows["fact"][(rows["visitor"] == visitor).nonzero()[0]].tobytes())
    return selected


def _build_state(history_parts: list[bytes], older_parts: list[bytes], with_clicks: bool) -> VisitorState:
    rows, clicked_keys = np.frombuffer(b"".join(history_parts), VISIT_FACT), None
    if with_clicks:
        all_rows = np.frombuffer(b"".join(history_parts + older_parts), VISIT_FACT)
        clicked_keys = all_rows["item"][all_rows["kind"] == CLICK]
    return VisitorState(limit_history(rows) if len(rows) else None, clicked_keys)
