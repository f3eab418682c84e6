from tests.support.events import make_counts, make_interaction, make_item
from tests.support.state import commit_events, install_fake_clock, make_committer, read_stored_counts
from unbait.stream.profiles.profile import decode_profile
from unbait.stream.repositories.catalog.retention import apply_retention
from unbait.stream.storage.keys import ITEMS, USERS

DAY = 86_400


def test_only_idle_unservable_items_and_excess_users_are_deleted(store):
    clock, committer = install_fake_clock(store), make_committer(store)
    items = [make_item("servable"), make_item("hidden", hidden=True), make_item("expired", expires=1)]
    counts = [
        make_counts(item_id, 10, 1) for item_id in ("servable", "hidden", "expired", "no_profile", "active")
    ]
    commit_events(committer, [*items, *counts, {"event": "user", "user": "old"}])
    clock.now += 91 * DAY
    commit_events(committer, [make_interaction("active", feed="other"), {"event": "user", "user": "new"}])

    apply_retention(store, 90 * DAY, max_users=1, record_seconds=DAY)
    assert {item_id for _, item_id in read_stored_counts(store)} == {"servable", "active"}
    tombstones = {item_id: decode_profile(value).tombstone for item_id, value in store.scan_rows(ITEMS)}
    assert tombstones == {b"servable": False, b"hidden": True, b"expired": True}
    assert list(dict(store.scan_rows(USERS))) == [b"new"]
    assert store.read_checkpoint().totals.exposures == 50
