from tests.support.events import make_impression
from tests.support.state import commit_events, install_fake_clock, make_committer
from unbait.stream.counting import context_table
from unbait.stream.events.context import hash_context
from unbait.stream.repositories.catalog.contexts import MAX_IDLE_DAYS, delete_idle_contexts, read_contexts
from unbait.stream.repositories.counts.history import read_facts


def commit_contexts(committer, *contexts):
    commit_events(committer, [make_impression("a", context=context) for context in contexts])


def assert_last_fact_has_context(store, expected):
    context_key = int(read_facts(store)["context"][-1])
    assert read_contexts(store)[context_key].tolist() == hash_context(expected).pair_keys.tolist()


def test_name_with_unbounded_values_is_dropped_and_crowds_out_nothing(real_store):
    contexts = [{"device": "phone", "url": f"/{number}"} for number in range(3000)]
    commit_contexts(make_committer(real_store), *contexts)
    assert_last_fact_has_context(real_store, {"device": "phone"})
    commit_contexts(make_committer(real_store), {"device": "tv", "region": "north", "url": "/new"})
    assert_last_fact_has_context(real_store, {"device": "tv", "region": "north"})
    assert len(read_contexts(real_store)) == context_table.MAX_VALUES_PER_NAME + 2


def test_full_table_drops_the_rarest_pair(real_store, monkeypatch):
    monkeypatch.setattr(context_table, "MAX_CONTEXTS", 30)
    contexts = [{"device": "phone", "region": "north", f"flag{number}": "on"} for number in range(100)]
    commit_contexts(make_committer(real_store), *contexts)
    assert_last_fact_has_context(real_store, {"device": "phone", "region": "north"})
    assert len(read_contexts(real_store)) == 11


def test_idle_context_is_deleted_and_stored_again_when_it_returns(real_store):
    clock, committer = install_fake_clock(real_store), make_committer(real_store)
    idle, active = {"campaign": "winter"}, {"device": "phone"}
    commit_contexts(committer, idle, active)
    clock.now += (MAX_IDLE_DAYS + 1) * 86_400
    commit_contexts(committer, active)
    real_store.run_transaction(delete_idle_contexts)
    assert list(read_contexts(real_store)) == [hash_context(active).context_key]
    commit_contexts(committer, idle)
    assert_last_fact_has_context(real_store, idle)


def test_context_is_stored_again_after_redis_loses_the_commit(real_store):
    committer = make_committer(real_store)
    commit_contexts(committer, {"device": "phone"})
    real_store.redis.delete(*map(real_store.make_key, real_store.scan_key_names()))
    commit_contexts(committer, {"device": "phone"})
    assert_last_fact_has_context(real_store, {"device": "phone"})
