"""Upgrades counters from the layout of format 1."""

import numpy as np

from unbait.scoring import counters
from unbait.scoring.arrays import Floats, Records
from unbait.scoring.linkage import MAX_SPURIOUS_SATISFACTIONS

_CLICKS, _SATISFIED, _PRE_REWRITE_CLICKS, _UNRATED = range(4)
_EXPOSURES = slice(4, 18)
COUNTER_FORMAT_1 = np.dtype(
    [
        ("newest", "<f8"),
        ("shown", "<f8"),
        ("retitled", "<f8"),
        ("reading", "<f8", 3),
        ("total", "<i8", 18),
        ("decayed", "<f4", (4, 18)),  # horizons: LONG_TERM, SQUARED, RECENT and SHORT_TERM
    ]
)


def upgrade_counters(old_counters: Records) -> Records:
    """Convert COUNTER_FORMAT_1 to COUNTER.

    Format 1 did not record which responses were linked, so all of its sums become stated totals.
    """
    upgraded = np.zeros(len(old_counters), counters.COUNTER)
    for name in ("newest", "shown", "retitled", "reading"):
        upgraded[name] = old_counters[name]
    upgraded["oldest"], upgraded["is_upgraded"] = old_counters["newest"], old_counters["newest"] > 0
    upgraded["rewritten"] = old_counters["retitled"] > 0
    total, sums = old_counters["total"], old_counters["decayed"]
    upgraded["total"] = np.hstack([total[:, :2], total[:, _EXPOSURES]])

    # Format 1 dropped the exposures of a replaced headline. They are estimated from the raw click rate.
    pre_rewrite_clicks = sums[..., _PRE_REWRITE_CLICKS]
    total_clicks: Floats = np.maximum(total[:, [_CLICKS]], 1)
    exposures_per_click: Floats = total[:, _EXPOSURES] / total_clicks
    pre_rewrite_exposures = pre_rewrite_clicks[..., None] * exposures_per_click[:, None]
    clicks, satisfied = sums[..., _CLICKS] + pre_rewrite_clicks, sums[..., _SATISFIED]
    max_satisfied = clicks - sums[..., _UNRATED] + MAX_SPURIOUS_SATISFACTIONS
    has_independent_ratings = (satisfied > max_satisfied)[:, [counters.LONG_TERM]]

    decayed = upgraded["decayed"][:, :4]
    decayed[..., counters.EXPOSURES] = sums[..., _EXPOSURES] + pre_rewrite_exposures
    decayed[..., counters.STATED_EXPOSURES] = decayed[..., counters.EXPOSURES].sum(axis=-1)
    decayed[..., counters.CLICKS] = decayed[..., counters.STATED_CLICKS] = clicks
    decayed[..., counters.SATISFIED] = decayed[..., counters.STATED_SATISFIED] = satisfied
    decayed[..., counters.UNRATED] = sums[..., _UNRATED] * ~has_independent_ratings
    upgraded["decayed"][:, counters.LIFETIME] = decayed[:, counters.LONG_TERM]
    pre_rewrite = upgraded["decayed"][:, counters.PRE_REWRITE]
    pre_rewrite[:, counters.CLICKS] = pre_rewrite_clicks[:, counters.LONG_TERM]
    pre_rewrite[:, counters.EXPOSURES] = pre_rewrite_exposures[:, counters.LONG_TERM]
    # Format 1 has no times of exposures, so all count as shown at `oldest`, where every age term is 1.
    exposures = upgraded["decayed"][:, counters.AGED_HORIZONS, counters.EXPOSURES]
    upgraded["aged"] = (exposures @ counters.DEFAULT_POSITION_CURVE)[..., None]
    return upgraded
