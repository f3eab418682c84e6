from unbait.stream.storage import store as store_module
from unbait.stream.storage.change_feed import ChangeFeedReader

TABLE = "table"


def put_rows(store, rows):
    store.run_transaction(lambda transaction: transaction.put_rows(TABLE, rows))


def test_update_holds_only_changed_rows(store):
    reader = ChangeFeedReader(store, lambda _: [TABLE])
    put_rows(store, {b"a": b"1", b"b": b"1", b"c": b"1"})
    assert reader.poll_update(0).rows == {TABLE: {b"a": b"1", b"b": b"1", b"c": b"1"}}

    put_rows(store, {b"b": b"2"})
    store.run_transaction(lambda transaction: transaction.delete_rows(TABLE, [b"a"]))
    update = reader.poll_update(0)
    assert (update.is_full_reload, update.rows) == (False, {TABLE: {b"a": None, b"b": b"2"}})
    assert reader.poll_update(0.01).rows == {}


def test_gap_in_journal_causes_full_reload(store, monkeypatch):
    reader = ChangeFeedReader(store, lambda _: [TABLE])
    put_rows(store, {b"a": b"1"})
    reader.poll_update(0)

    monkeypatch.setattr(store_module, "MAX_CHANGES_BYTES", 1)
    put_rows(store, {b"b": b"1"})
    put_rows(store, {b"c": b"1"})
    update = reader.poll_update(0)
    assert (update.is_full_reload, set(update.rows[TABLE])) == (True, {b"a", b"b", b"c"})
