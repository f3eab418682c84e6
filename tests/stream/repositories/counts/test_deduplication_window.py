from tests.support.events import make_impression
from tests.support.state import commit_events, install_fake_clock, make_committer
from unbait.stream.repositories.counts.deduplication_window import get_window_seconds

HOUR, DAY = 3600, 86_400


def test_event_id_is_deduplicated_until_window_ends(store):
    clock, committer = install_fake_clock(store), make_committer(store)
    for elapsed_hours, expected_exposures in ((0, 1), (23.9, 1), (0.2, 2), (1, 2)):
        clock.now += elapsed_hours * HOUR
        commit_events(committer, [make_impression("a", id="x")])
        assert committer.checkpoint.totals.exposures == expected_exposures


def test_window_has_configured_length_while_nothing_is_evicted(store):
    clock = install_fake_clock(store)
    assert get_window_seconds(store, DAY) == DAY
    commit_events(make_committer(store), [make_impression("a", id="x")])
    clock.now += HOUR
    assert get_window_seconds(store, DAY) == DAY


def test_key_limit_shortens_window(store):
    clock, committer = install_fake_clock(store), make_committer(store, max_window_keys=1000)
    for minute in range(20):
        clock.now += 60
        commit_events(committer, [make_impression("a", id=f"{minute}-{number}") for number in range(100)])
    assert 7 * 60 <= get_window_seconds(store, DAY) <= 10 * 60

    commit_events(committer, [make_impression("a", id="19-0")])
    assert committer.checkpoint.totals.exposures == 2000
    commit_events(committer, [make_impression("a", id="0-0")])
    assert committer.checkpoint.totals.exposures == 2001
