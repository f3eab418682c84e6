"""Gives a response with no valid timestamp the time of its ranking, if that ranking is from a backfill.

With its arrival time, the response would count at full weight against an exposure that has decayed.
"""

import numpy as np

from unbait.scoring.arrays import Records
from unbait.scoring.facts import EXPOSURE, FLAG_BACKDATED, FLAG_UNDATED
from unbait.stream.counting import rule_keys
from unbait.stream.counting.deduplication_table import DeduplicationUpdate
from unbait.stream.events.hashing import derive_keys, find_keys, group_keys


def date_responses(facts: Records, update: DeduplicationUpdate) -> None:
    """Set those responses' times in `facts`, in place, from the rankings of this and of earlier batches."""
    flags = facts["flags"] & (FLAG_BACKDATED | FLAG_UNDATED)
    if not flags.any():
        return
    rankings, times = facts["ranking"], facts["time"]
    is_ranked, is_exposure = rankings != 0, facts["kind"] == EXPOSURE

    exposures = np.flatnonzero(is_ranked & is_exposure & (flags & FLAG_BACKDATED != 0))
    backfilled_rankings, first_indexes, _ = group_keys(rankings[exposures])
    ranking_times = times[exposures[first_indexes]]
    update.put_floats(derive_keys(backfilled_rankings, rule_keys.RANKING_TIME), ranking_times)

    undated = np.flatnonzero(is_ranked & ~is_exposure & (flags & FLAG_UNDATED != 0))
    is_stored, stored_times = update.table.get_floats(derive_keys(rankings[undated], rule_keys.RANKING_TIME))
    times[undated[is_stored]] = stored_times[is_stored]
    matches = find_keys(backfilled_rankings, rankings[undated])
    times[undated[matches >= 0]] = ranking_times[matches[matches >= 0]]
