"""The values that one step of a simulation passes between the site and a policy."""

from collections.abc import Sequence
from typing import NamedTuple

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.stream.events.schema import RankingEntry

START_TIME = 1_767_225_600.0
"""The Unix time at which every simulation starts."""
NO_ITEM = -1
"""The item index of an empty position, or of an item that is not in the catalogue. It is never clicked."""


class Sessions(NamedTuple):
    """The session of each visit in a batch, shape [visit]."""

    indexes: Ints
    is_signed_in: Mask
    """Whether its events have a user id as well as the session id."""
    layouts: Ints
    """Indexes into `SimulatedSite.layouts`."""
    landing_items: Ints
    """The item that the visitor opened from a search engine just before this visit, or `NO_ITEM`."""
    is_landing_satisfied: Mask

    def select_visits(self, mask: Mask) -> Sessions:
        """Return the sessions of the visits in `mask`."""
        return Sessions._make(column[mask] for column in self)


class VisitorHistory(NamedTuple):
    """What the visitors of a batch did before it, shape [visit, catalogue item]."""

    skips: Floats
    """The exposures without a click, each weighted by the examination probability of its position."""
    is_opened: Mask


class VisitBatch(NamedTuple):
    """Visits so close in time that no policy learns between them. A visit is one view of one list."""

    number: int
    timestamps: Floats
    """Unix seconds in ascending order, shape [visit]."""
    users: Ints
    """User indexes, shape [visit]."""
    active_items: Ints
    """The indexes of the items that may be shown: a contiguous ascending range."""
    is_ranked: bool = True
    """False for pages that the policy does not order, such as search results. They list random items."""
    is_anonymous: bool = False
    """Whether the events of these visits omit the user id."""
    sessions: Sessions | None = None
    """None on a site without sessions."""
    history: VisitorHistory | None = None
    """It depends on the policy, so `run_episode` sets it, for a batch with `sessions`."""


class Slates(NamedTuple):
    """The lists shown in one batch."""

    items: Ints
    """Item indexes, shape [visit, position]."""
    headlines: Ints | int = 0
    """The index of each item's displayed headline, broadcastable to `items`."""
    entries: Sequence[Sequence[RankingEntry]] | None = None
    """Each list as its `ranking` event reports it. Default: the ids of `items`."""
    ranking_ids: Sequence[str] | None = None
    """Each list's ranking id. Default: derived from the batch number and the visit index."""


class VisitResponses(NamedTuple):
    """The sampled outcome of each exposure, shape [visit, position]."""

    clicked: Mask
    satisfied: Mask
