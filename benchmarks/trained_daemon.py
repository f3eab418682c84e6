"""A daemon with a catalogue of a chosen size, counts for every item, and a trained personal model."""

import tempfile
from contextlib import contextmanager
from itertools import batched

import msgspec
import numpy as np

from tests.support.daemon import Daemon
from tests.support.events import make_counts, make_interaction, make_item, make_ranking
from tests.support.waiting import wait_until

USERS = [f"u{index}" for index in range(300)]
SESSIONS = [f"s{index}" for index in range(300)]
CATEGORY_COUNT = 8
_TRAINED_ITEM_COUNT = 2000


def send_events(daemon, events):
    for batch in batched(events, 20_000, strict=False):
        daemon.http.post("/feedback?wait=true", content=msgspec.json.encode(batch)).raise_for_status()
    wait_until(lambda: daemon.http.post("/feedback?wait=true", content=b"[]").status_code == 200, 600)


def _generate_visits(rng):
    for visit in range(20_000):
        user, exposed_indexes = (
            int(rng.integers(len(USERS))),
            rng.choice(_TRAINED_ITEM_COUNT, 10, replace=False),
        )
        context_fields = {"user": USERS[user], "ranking": f"r{visit}"}
        yield make_ranking(
            context_fields["ranking"], [f"i{index}" for index in exposed_indexes], **context_fields
        )
        for index in exposed_indexes[
            rng.random(10) < np.where((exposed_indexes - user) % CATEGORY_COUNT, 0.05, 0.3)
        ]:
            yield from (
                make_interaction(f"i{index}", type, **context_fields)
                for type in ("click", "like")[: rng.integers(1, 3)]
            )


def send_sessions(daemon):
    """Each of SESSIONS is shown one to six of the daemon's lists, and opens about one item of each."""
    rng = np.random.default_rng(1)
    page_counts = rng.integers(1, 7, len(SESSIONS))
    for page in range(page_counts.max()):
        events = []
        for session in np.array(SESSIONS)[page_counts > page].tolist():
            reply = daemon.get_json("/feeds/default", session=session)
            item_ids = [entry["item"] for entry in reply["items"]]
            events.append(make_ranking(reply["ranking"], item_ids, session=session))
            for item_id in np.array(item_ids)[rng.random(len(item_ids)) < 0.1].tolist():
                for type in ("click", "like")[: rng.integers(1, 3)]:
                    events.append(make_interaction(item_id, type, session=session, ranking=reply["ranking"]))
        send_events(daemon, events)


def _generate_totals(rng, item_indexes):
    exposures = rng.integers(20, 2000, len(item_indexes))
    clicks = rng.binomial(exposures, rng.beta(4, 46, len(item_indexes)))
    for row in zip(
        item_indexes, exposures.tolist(), clicks.tolist(), rng.binomial(clicks, 0.5).tolist(), strict=True
    ):
        yield make_counts(f"i{row[0]}", row[1], row[2], satisfied=row[3])


@contextmanager
def start_trained_daemon(item_count, **settings):
    """Train on the first 2,000 of `item_count` items. The others are added and encoded afterwards."""
    rng, untrained_indexes = np.random.default_rng(0), range(_TRAINED_ITEM_COUNT, item_count)
    with tempfile.TemporaryDirectory() as directory, Daemon(directory, **settings) as daemon:
        send_events(
            daemon,
            (make_item(f"i{n}", category=f"c{n % CATEGORY_COUNT}") for n in range(_TRAINED_ITEM_COUNT)),
        )
        send_events(daemon, _generate_visits(rng))
        assert daemon.train_model()["promoted"]
        send_events(
            daemon, (make_item(f"i{n}", category=f"c{n % CATEGORY_COUNT}") for n in untrained_indexes)
        )
        send_events(daemon, _generate_totals(rng, untrained_indexes))
        assert daemon.get_feed_order(user=USERS[0]) != daemon.get_feed_order(user=USERS[1])
        yield daemon
