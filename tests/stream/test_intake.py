"""The limits on feeds and profiles, at intake and for records that bypass it, as a Kafka producer's do."""

import json

import fakeredis
import pytest
import redis

from tests.support.events import encode_events, make_impression, make_item
from tests.support.state import drain_log, make_consumer
from unbait.stream.intake import Intake
from unbait.stream.log.interface import LogFull
from unbait.stream.log.redis_log import RedisLog
from unbait.stream.profiles.profile import decode_profile
from unbait.stream.repositories.counts.rejects import read_newest_rejects
from unbait.stream.storage.keys import ITEMS, RESERVATIONS
from unbait.stream.storage.store import Store


def make_fields(prefix, count):
    return {f"{prefix}{number}": number for number in range(count)}


def read_item_fields(store, item_id):
    return decode_profile(store.read_rows(ITEMS, [item_id.encode()])[0]).fields


@pytest.mark.parametrize("batch_size", [1, 10])
def test_consumer_rejects_edit_over_limit_and_applies_its_takedown(embedded_log, store, batch_size):
    events = [
        make_item("a", title="Kept", **make_fields("a", 999)),
        make_item("a", **make_fields("b", 1000)),
        make_item("a", extra=1, hidden=True),
        make_impression("a"),
        make_item("b", title="Applied", hidden=True) | {"feed": "excess"},
    ]
    for start in range(0, len(events), batch_size):
        embedded_log.append(encode_events(events[start : start + batch_size]))
        checkpoint = drain_log(embedded_log, store, make_consumer(embedded_log, store, max_feeds=1))
    assert (checkpoint.events.counted, checkpoint.events.rejected, checkpoint.feeds.names) == (
        3,
        2,
        ["default"],
    )
    rejects = [(reject.offset, json.loads(reject.record)) for reject in read_newest_rejects(store)]
    assert rejects == [(4, events[4]), (2, events[2])]
    fields = read_item_fields(store, "a")
    assert (fields["title"], fields["hidden"], "extra" in fields) == ("Kept", True, False)
    assert read_item_fields(store, "b") == {"title": "Applied", "hidden": True}


def test_intake_decisions_hold_when_state_changes_before_commit(embedded_log, store):
    embedded_log.append(encode_events([make_item("a", **make_fields(prefix, 1000)) for prefix in "ab"]))
    records = encode_events([make_item("a", title="Accepted"), make_impression("a", feed="x")])
    assert list(Intake(embedded_log, store, max_feeds=1).submit_records(records).rejection_reasons) == [1]

    checkpoint = drain_log(embedded_log, store, make_consumer(embedded_log, store, max_feeds=100))
    assert read_item_fields(store, "a")["title"] == "Accepted"
    assert (checkpoint.events.rejected, checkpoint.feeds.names) == (1, ["default"])
    assert RESERVATIONS not in store.scan_key_names()


def test_rejections_are_reported_by_record_index_after_undecodable_record(embedded_log, store):
    events = [
        make_impression("a", feed="excess"),
        *(make_item("a", **make_fields(prefix, 1000)) for prefix in "abc"),
        make_impression("a"),
    ]
    receipt = Intake(embedded_log, store, max_feeds=1).submit_records([b"{", *encode_events(events)])
    assert (list(receipt.rejection_reasons), receipt.updated_count) == ([0, 1, 4], 2)
    drain_log(embedded_log, store)
    assert {
        reject.offset: reject.reason for reject in read_newest_rejects(store)
    } == receipt.rejection_reasons


def test_failed_append_cancels_reservations(store):
    log = RedisLog(store, 0, 3600, max_backlog_bytes=1)
    for _ in range(2):
        log.append([b"{}" * 100])
    with pytest.raises(LogFull):
        Intake(log, store, max_feeds=1).submit_records(encode_events([make_item("a", title="Refused")]))
    assert RESERVATIONS not in store.scan_key_names()


def test_cached_feeds_and_takedowns_are_accepted_while_redis_is_down(embedded_log):
    """`embedded_log` substitutes for Kafka: it is available, and the store is not."""
    server = fakeredis.FakeServer()
    server.connected = False
    intake = Intake(embedded_log, Store(fakeredis.FakeRedis(server=server)), max_feeds=100)
    cached_feeds = ["default", "home"]
    for event in (make_impression("a", feed="home"), make_item("a", hidden=True)):
        assert not intake.submit_records(encode_events([event]), cached_feeds).rejection_reasons
    for event in (make_impression("a", feed="new"), make_item("a", title="Unchecked")):
        with pytest.raises(redis.ConnectionError):
            intake.submit_records(encode_events([event]), cached_feeds)
    assert embedded_log.get_lag({}) == 2
