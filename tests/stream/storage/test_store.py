"""Transactions, their commit lock, and scans."""

import pytest

from tests.support.state import install_fake_clock
from unbait.stream.storage import keys
from unbait.stream.storage import store as store_module
from unbait.stream.storage.lease import is_lease_held
from unbait.stream.storage.store import Store

TABLE = "table"


def put_row(store, name):
    store.run_transaction(lambda transaction: transaction.put_rows(TABLE, {name: b"1"}))


def test_failed_transaction_writes_nothing(store):
    def write_and_fail(transaction):
        transaction.put_rows(TABLE, {b"a": b"1"})
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.run_transaction(write_and_fail)
    assert store.scan_key_names() == set()


def test_retry_after_conflict_holds_write_lock_for_twice_the_failed_attempt(store):
    clock, lock_ttls = install_fake_clock(store), []

    def write_slowly(transaction):
        lock_ttls.append(store.redis.pttl(store.make_key(keys.make_lease_key(keys.WRITE_LOCK))) / 1000)
        if len(lock_ttls) == 1:
            clock.now += 10
            put_row(store, b"a")
        transaction.put_rows(TABLE, {b"b": b"1"})

    store.run_transaction(write_slowly)
    first_ttl, second_ttl = lock_ttls
    assert first_ttl < 0
    assert 15 < second_ttl <= 20
    assert not is_lease_held(store, keys.WRITE_LOCK)
    assert dict(store.scan_rows(TABLE)) == {b"a": b"1", b"b": b"1"}


def test_failed_retry_releases_write_lock(store):
    def conflict_then_fail(transaction):
        if is_lease_held(store, keys.WRITE_LOCK):
            raise ZeroDivisionError
        put_row(store, b"a")
        transaction.put_rows(TABLE, {b"b": b"1"})

    with pytest.raises(ZeroDivisionError):
        store.run_transaction(conflict_then_fail)
    assert not is_lease_held(store, keys.WRITE_LOCK)


def test_abandoned_scan_leaves_no_pending_reply(store, monkeypatch):
    monkeypatch.setattr(store_module, "_SCAN_PAGE_SIZE", 10)
    rows = {b"%d" % number: bytes(100) for number in range(1000)}
    store.run_transaction(lambda transaction: transaction.put_rows(TABLE, rows))
    pages = store.scan_pages(TABLE)
    assert len(next(pages)) < len(rows)
    pages.close()
    assert store.read_rows(TABLE, [b"7"]) == [rows[b"7"]]
    assert dict(store.scan_rows(TABLE)) == rows


def test_key_scan_treats_glob_characters_in_prefix_literally(store):
    glob_store = Store(store.redis, f"{store.prefix}*")
    store.redis.set(store.make_key("other"), "")
    store.redis.set(glob_store.make_key("own"), "")
    assert glob_store.scan_key_names() == {"own"}
