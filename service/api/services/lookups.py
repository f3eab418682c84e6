"""Resolves the feed and the item of a path, or raises 404."""

from fastapi import HTTPException

from unbait.service.serving.state.serving_state import ServingState
from unbait.service.serving.state.synchronizer import StateSynchronizer


def get_state_with_feed(synchronizer: StateSynchronizer, feed: str) -> ServingState:
    """Return the current serving state, which has `feed`. It can be replaced during any `await`."""
    state = synchronizer.state
    if feed not in state.rankers:
        raise HTTPException(
            404, f"there is no feed {feed!r}: a feed is created by the first event that names it"
        )
    return state


def get_item_row(state: ServingState, item_id: str) -> int:
    """Return the catalog row of `item_id`."""
    if (row := state.catalog.get_row(item_id)) < 0:
        raise HTTPException(404, f"there is no item {item_id!r}")
    return row
