"""Each visitor's newest exposures and responses, and the sessions that are joined to each user."""

from collections import defaultdict

import numpy as np

from unbait.scoring.arrays import Records
from unbait.scoring.visits import VISIT_FACT
from unbait.stream.counting.visit_facts import MAX_HISTORY_SESSIONS, limit_history, select_visit_facts
from unbait.stream.events.hashing import argsort_keys

_MAX_UNTRIMMED_BYTES = 512 * VISIT_FACT.itemsize


class InMemoryHistories:
    """Rows are kept as bytes, which are much faster to append and to concatenate than records."""

    def __init__(self) -> None:
        self._rows: defaultdict[int, bytes] = defaultdict(bytes)
        self._joined_sessions: defaultdict[int, list[int]] = defaultdict(list)

    def add_facts(self, facts: Records) -> None:
        """Append the counted `facts` to their visitors' histories."""
        visitors, rows = select_visit_facts(facts)
        order = argsort_keys(visitors)
        keys, starts = np.unique(visitors[order], return_index=True)
        data, offsets = rows.take(order).tobytes(), (starts * VISIT_FACT.itemsize).tolist()
        for key, start, stop in zip(keys.tolist(), offsets, [*offsets[1:], len(data)], strict=False):
            history = self._rows[key] + data[start:stop]
            if len(history) > _MAX_UNTRIMMED_BYTES:
                history = limit_history(np.frombuffer(history, VISIT_FACT)).tobytes()
            self._rows[key] = history

    def add_joins(self, joins: Records) -> None:
        """Join each session to its user, given SESSION_JOIN rows. A user keeps the most recent ones."""
        for user, session in zip(joins["user"].tolist(), joins["session"].tolist(), strict=True):
            others = [each for each in self._joined_sessions[user] if each != session]
            self._joined_sessions[user] = [*others, session][-MAX_HISTORY_SESSIONS:]

    def get_history(self, user: int, session: int) -> Records:
        """Return the VISIT_FACT rows of `user`, their joined sessions and `session`, oldest first."""
        visitors = dict.fromkeys([*self._joined_sessions.get(user, ()), session, user])
        data = b"".join([self._rows.get(visitor, b"") for visitor in visitors])
        return limit_history(np.frombuffer(data, VISIT_FACT))
