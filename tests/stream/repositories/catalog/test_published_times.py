"""An item's publication time is stated, or else that of its earliest event."""

from tests.support.events import make_impression, make_item
from tests.support.state import commit_events, make_committer
from unbait.stream.events.hashing import hash_id
from unbait.stream.profiles.profile import decode_profile
from unbait.stream.repositories.catalog.published_times import read_published_times
from unbait.stream.storage.keys import ITEMS

TIME = 1_700_000_000


def test_publication_time_is_stated_or_the_earliest_event_in_any_feed(real_store):
    events = [
        make_item("stated", TIME, published=TIME + 50),
        make_item("described_first", TIME),
        make_item("shown_first", TIME + 90),
        *(
            make_impression(item, timestamp=TIME + seconds, feed=feed)
            for item in ("stated", "described_first", "shown_first", "undescribed")
            for feed, seconds in (("default", 20), ("other", 10))
        ),
    ]
    commit_events(make_committer(real_store), events)
    profiles = {hash_id(name.decode()): decode_profile(row) for name, row in real_store.scan_rows(ITEMS)}
    expected = {"stated": 50, "described_first": 0, "shown_first": 10, "undescribed": 10}
    assert read_published_times(real_store, profiles) == {
        hash_id(item): TIME + seconds for item, seconds in expected.items()
    }
