from unbait.stream.storage import keys
from unbait.stream.storage.backup import export_state, restore_state
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store


def test_restore_reproduces_every_key_type_and_omits_leases(real_store):
    client, copy = real_store.redis, Store(real_store.redis, f"{real_store.prefix}-copy")
    real_store.run_transaction(lambda transaction: transaction.put_rows("hash", {b"a": b"1"}))
    client.sadd(real_store.make_key("set"), "a", "b")
    client.zadd(real_store.make_key("zset"), {"a": 0.1})
    client.set(real_store.make_key("string"), "a")
    assert Lease(real_store, keys.TRAINER_LEASE).acquire_or_renew()

    restore_state(copy, export_state(real_store))
    assert copy.scan_key_names() == {"hash", "set", "zset", "string", keys.CHANGES, keys.CHECKPOINT}
    assert copy.read_checkpoint() == real_store.read_checkpoint()
    assert dict(copy.scan_rows("hash")) == {b"a": b"1"}
    assert client.smembers(copy.make_key("set")) == {b"a", b"b"}
    assert client.zscore(copy.make_key("zset"), "a") == 0.1
    assert client.get(copy.make_key("string")) == b"a"
    assert client.xrange(copy.make_key(keys.CHANGES)) == client.xrange(real_store.make_key(keys.CHANGES))
