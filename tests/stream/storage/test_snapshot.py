from concurrent.futures import ThreadPoolExecutor, wait

from unbait.stream.storage import keys
from unbait.stream.storage.lease import is_lease_held
from unbait.stream.storage.snapshot import read_consistent_snapshot


def add_click(transaction):
    transaction.checkpoint.totals.clicks += 1


def test_commit_waits_for_snapshot(real_store):
    with ThreadPoolExecutor() as pool:

        def read_during_commit():
            commit = pool.submit(real_store.run_transaction, add_click)
            assert not wait([commit], timeout=0.2).done
            return real_store.read_checkpoint().totals.clicks

        assert read_consistent_snapshot(real_store, read_during_commit) == 0
    assert real_store.read_checkpoint().totals.clicks == 1


def test_snapshot_is_read_again_after_concurrent_commit(store):
    def read_and_commit_once():
        clicks = store.read_checkpoint().totals.clicks
        if not clicks:  # Simulates a transaction that started before the write lock was taken.
            store.redis.delete(store.make_key(keys.make_lease_key(keys.WRITE_LOCK)))
            store.run_transaction(add_click)
        return clicks

    assert read_consistent_snapshot(store, read_and_commit_once) == 1
    assert not is_lease_held(store, keys.WRITE_LOCK)
