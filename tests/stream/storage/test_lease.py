from contextlib import suppress

import pytest
import redis

from unbait.stream.storage.keys import make_lease_key
from unbait.stream.storage.lease import Lease, LeaseLostError, is_lease_held

NAME, TABLE = "job", "table"


def expire_lease(store):
    store.redis.delete(store.make_key(make_lease_key(NAME)))


def test_lease_has_one_holder_until_released(store):
    holder, contender = Lease(store, NAME), Lease(store, NAME)
    assert holder.acquire_or_renew()
    assert not contender.acquire_or_renew()
    contender.release()
    assert is_lease_held(store, NAME)
    holder.release()
    assert contender.acquire_or_renew()
    assert not holder.acquire_or_renew()


def test_renewal_extends_lease_without_aborting_fenced_transaction(store):
    lease, key, ttls = Lease(store, NAME, 600), store.make_key(make_lease_key(NAME)), []
    assert lease.acquire_or_renew()
    store.redis.expire(key, 60)

    def renew_once(transaction):
        ttls.append(store.redis.ttl(key))
        assert len(ttls) == 1 and lease.acquire_or_renew()

    store.run_transaction(renew_once, lease.apply_fence)
    assert ttls[0] <= 60 < store.redis.ttl(key)


@pytest.mark.parametrize("loses_reply", [False, True], ids=["acquired", "acquired_with_lost_reply"])
def test_fence_aborts_write_of_previous_holder(store, monkeypatch, loses_reply):
    previous_holder, successor = Lease(store, NAME), Lease(store, NAME)
    assert previous_holder.acquire_or_renew()
    execute_set = store.redis.set

    def set_and_lose_reply(*arguments, **options):
        execute_set(*arguments, **options)
        raise redis.ConnectionError

    def write_after_takeover(transaction):
        expire_lease(store)
        if loses_reply:
            with monkeypatch.context() as patch, pytest.raises(redis.ConnectionError):
                patch.setattr(store.redis, "set", set_and_lose_reply)
                successor.acquire_or_renew()
        assert successor.acquire_or_renew()
        transaction.put_rows(TABLE, {b"a": b"1"})

    with pytest.raises(LeaseLostError):
        store.run_transaction(write_after_takeover, previous_holder.apply_fence)
    previous_holder.release()
    assert store.count_rows(TABLE) == 0
    assert not previous_holder.acquire_or_renew()


@pytest.mark.parametrize("ending", ["expiry", "release", "successor_expiry"])
def test_fence_admits_only_a_holder_whose_lease_expired_with_no_successor(store, ending):
    lease = Lease(store, NAME)
    assert lease.acquire_or_renew()
    lease.release() if ending == "release" else expire_lease(store)
    if ending == "successor_expiry":
        assert Lease(store, NAME).acquire_or_renew()
        expire_lease(store)
    with suppress(LeaseLostError):
        store.run_transaction(
            lambda transaction: transaction.put_rows(TABLE, {b"a": b"1"}), lease.apply_fence
        )
    assert store.count_rows(TABLE) == (ending == "expiry")
