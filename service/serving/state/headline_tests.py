"""One feed's per-headline counts, and the bandit that is built from them for each item."""

import numpy as np

from unbait.scoring.model import find_key_indexes
from unbait.scoring.ranking.headline_bandit import ARM, HeadlineBandit, SuccessMetric, select_success_metric
from unbait.stream.events.hashing import hash_ids
from unbait.stream.storage.change_feed import TableRows


class HeadlineTestCache:
    """Memoizes a bandit until its counts change. It needs no eviction policy: the counts bound its size."""

    def __init__(self) -> None:
        self._encoded_arms: dict[str, bytes] = {}
        self._tests: dict[str, HeadlineBandit] = {}
        self._feed_metric: SuccessMetric = "clicks"

    def update_counts(self, stored: TableRows) -> None:
        """Applies `stored` changes to the feed's headlines table."""
        for encoded_id, encoded_arms in stored.items():
            item_id = encoded_id.decode()
            self._tests.pop(item_id, None)
            if encoded_arms is None:
                self._encoded_arms.pop(item_id, None)
            else:
                self._encoded_arms[item_id] = encoded_arms

    def get_test(self, item_id: str, headlines: list[str], feed_metric: SuccessMetric) -> HeadlineBandit:
        """Returns the test among `headlines`. It uses satisfaction if `feed_metric` or its own counts do."""
        if feed_metric != self._feed_metric:
            self._feed_metric, self._tests = feed_metric, {}
        test = self._tests.get(item_id)
        if test is None or test.headlines != headlines:
            test = self._build_test(item_id, headlines)
            if item_id in self._encoded_arms:  # Otherwise no update would ever invalidate it.
                self._tests[item_id] = test
        return test

    def _build_test(self, item_id: str, headlines: list[str]) -> HeadlineBandit:
        # A headline without counts gets index −1, which is the zeroed arm appended here.
        arms = np.frombuffer(self._encoded_arms.get(item_id, b"") + bytes(ARM.itemsize), ARM)
        metric = self._feed_metric
        if metric == "clicks":
            metric = select_success_metric(int(arms["clicks"].sum()), int(arms["satisfied"].sum()))
        return HeadlineBandit(
            headlines, arms[find_key_indexes(arms["headline"], hash_ids(headlines))], metric
        )
