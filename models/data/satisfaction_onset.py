"""Finds when a running feed began to report satisfaction. Its earlier clicks are unrated, not unsatisfied."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.linkage import MAX_SPURIOUS_SATISFACTIONS
from unbait.scoring.model import ModelArtifact

MIN_GAP_SECONDS = 3_600.0
"""A shorter period without satisfaction may only reflect the order in which a batch was sent."""
MIN_MISSING_SATISFACTIONS = 30
MIN_UNRATED_CLICKS = 200
"""A feed with this many clicks and no satisfaction is recorded as not reporting it."""


class SatisfactionOnsets(NamedTuple):
    """The values for `ModelArtifact.onsets` and `ModelArtifact.feeds_without_satisfaction`."""

    times: dict[int, float]
    feeds_without_satisfaction: list[int]


def find_onsets(
    outcomes: Records, item_index: Ints, rated_clicks: Floats, incumbent: ModelArtifact | None
) -> SatisfactionOnsets:
    """Find each feed's onset, given `outcomes` in time order and each one's `item_index` and `rated_clicks`.

    The counters cover a longer period than the history, so the `incumbent`'s onsets stay unless the history
    contradicts them. A feed with no satisfaction yet cannot have its onset before the end of the history.
    """
    times = dict(incumbent.onsets) if incumbent else {}
    unrated_feeds = set(incumbent.feeds_without_satisfaction if incumbent else ())
    responses = np.flatnonzero(rated_clicks + outcomes["satisfied"])
    feeds: Keys = outcomes["feed"][responses]
    for feed in np.unique(feeds).tolist():
        rows = responses[feeds == feed]
        time, clicks, satisfied = outcomes["time"][rows], rated_clicks[rows], outcomes["satisfied"][rows]
        if satisfied.sum() > MAX_SPURIOUS_SATISFACTIONS:
            known_onset = incumbent.for_feed(feed).satisfaction_onset if incumbent else 0.0
            if not _lacks_satisfaction_before(known_onset, time, clicks, satisfied):
                known_onset = 0.0
            times[feed] = max(known_onset, _find_onset(time, item_index[rows], clicks, satisfied))
            unrated_feeds.discard(feed)
        elif feed in unrated_feeds or (feed not in times and clicks.sum() >= MIN_UNRATED_CLICKS):
            times[feed] = float(time[-1])
            unrated_feeds.add(feed)
    return SatisfactionOnsets(times, sorted(unrated_feeds))


def _lacks_satisfaction_before(onset: float, time: Floats, clicks: Floats, satisfied: Floats) -> bool:
    """Return False if clicks before `onset` got satisfactions later, as from a log sent file by file."""
    is_before = time <= onset
    later_rate = float(satisfied[~is_before].sum()) / max(float(clicks[~is_before].sum()), 1)
    max_satisfied = MAX_SPURIOUS_SATISFACTIONS + clicks[is_before].sum() * later_rate / 4
    return bool(satisfied[is_before].sum() <= max_satisfied)


def _find_onset(time: Floats, item_index: Ints, clicks: Floats, satisfied: Floats) -> float:
    """Return the time at which satisfactions start, or 0 if too few are missing before it.

    Only items clicked both before and after it distinguish missing reports from a period of clickbait.
    """
    first = int(np.searchsorted(satisfied.cumsum(), MAX_SPURIOUS_SATISFACTIONS, side="right"))
    if first == len(time) or time[first] - time[0] < MIN_GAP_SECONDS:
        return 0
    is_after = np.arange(len(time)) >= first
    earlier_clicks, later_clicks, later_satisfied = (
        np.bincount(item_index, values)
        for values in (clicks * ~is_after, clicks * is_after, satisfied * is_after)
    )
    is_reported_separately = later_satisfied.sum() > later_clicks.sum() + MAX_SPURIOUS_SATISFACTIONS
    missing = earlier_clicks @ (np.minimum(later_satisfied, later_clicks) / (later_clicks + 1))
    return float(time[first]) if missing >= MIN_MISSING_SATISFACTIONS and not is_reported_separately else 0
