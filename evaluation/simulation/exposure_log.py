"""What each visitor has seen and opened during one episode. It is part of the ground truth."""

from collections import defaultdict

import numpy as np

from unbait.scoring.arrays import Floats

from .site import SimulatedSite
from .visits import NO_ITEM, Sessions, Slates, VisitBatch, VisitorHistory, VisitResponses

_SKIPS, _OPENS = range(2)


class ExposureLog:
    """A signed-in user keeps one history across sessions. Batches without sessions are ignored.

    The pages of a session must be in consecutive batches: an anonymous visitor who misses one is forgotten.
    """

    def __init__(self, site: SimulatedSite) -> None:
        self._site = site
        # The extra last column absorbs the writes to index NO_ITEM.
        shape = 2, len(site.catalog) + 1
        self._user_counts: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(shape, np.float32))
        self._session_counts: defaultdict[int, Floats] = self._user_counts.copy()

    def begin_batch(self, batch: VisitBatch) -> VisitorHistory | None:
        """Record the landings of `batch`, and return the history of its visitors."""
        if (sessions := batch.sessions) is None:
            return None
        for ended_session in self._session_counts.keys() - sessions.indexes.tolist():
            del self._session_counts[ended_session]
        visitor_counts = self._get_counts(batch, sessions)
        for visit in np.flatnonzero(sessions.landing_items != NO_ITEM):
            visitor_counts[visit][_OPENS, sessions.landing_items[visit]] += 1
        stacked = np.array(visitor_counts)
        return VisitorHistory(stacked[:, _SKIPS, :-1], stacked[:, _OPENS, :-1] > 0)

    def add_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        """Record the `responses` to the `slates` of `batch`."""
        if (sessions := batch.sessions) is None:
            return
        skips = self._site.get_examination(batch) * ~responses.clicked
        increments = np.stack([skips, responses.clicked], axis=1)
        for visit, counts in enumerate(self._get_counts(batch, sessions)):
            counts[:, slates.items[visit]] += increments[visit]

    def _get_counts(self, batch: VisitBatch, sessions: Sessions) -> list[Floats]:
        visits = zip(
            batch.users.tolist(), sessions.indexes.tolist(), sessions.is_signed_in.tolist(), strict=True
        )
        return [
            self._user_counts[user] if is_signed_in else self._session_counts[session]
            for user, session, is_signed_in in visits
        ]
