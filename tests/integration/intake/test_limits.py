"""Only events that are counted are reported as accepted, under `max_feeds` and the limits on a profile."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.intake.conftest import make_fields
from tests.support.daemon import run_unbait
from tests.support.events import encode_events, make_impression, make_item
from unbait.client import Client, Undelivered
from unbait.stream.profiles.profile import decode_profile
from unbait.stream.storage.store import Store


def post_events(daemon, *events):
    return daemon.http.post("/feedback", json=events)


def get_fields(daemon, name, table="items"):
    [stored] = Store.from_url(daemon.settings["redis"], daemon.settings["prefix"]).read_rows(
        table, [name.encode()]
    )
    return decode_profile(stored).fields


def test_concurrent_senders_get_the_true_outcome_at_max_feeds(daemon, secondary, paused_consumer):
    before = daemon.get_json("/status")["events"]

    def send_impression(index):
        return post_events(
            (daemon, secondary)[index % 2], make_impression("raced", feed=f"f{index}")
        ).status_code

    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(send_impression, range(12)))
    paused_consumer.resume()
    status = daemon.wait_until_drained()
    assert sorted(statuses) == [200] * 2 + [400] * 10
    admitted_feeds = {f"f{index}" for index, code in enumerate(statuses) if code == 200}
    assert set(status["feeds"]) == {"default", *admitted_feeds}
    assert [daemon.get_item("raced", feed)["exposures"] for feed in admitted_feeds] == [1, 1]
    assert [status["events"][name] - before[name] for name in ("counted", "rejected")] == [2, 10]
    rejected_feeds = {
        json.loads(reject["record"])["feed"] for reject in daemon.get_json("/rejects", n=10)["rejects"]
    }
    assert rejected_feeds == {f"f{index}" for index in range(12)} - admitted_feeds


def test_item_event_for_a_feed_over_the_limit_is_rejected_and_its_fields_apply(daemon):
    daemon.send_events(
        make_impression("listed", feed="a"), make_impression("listed", feed="b"), make_item("taken-down")
    )
    assert "taken-down" in daemon.get_feed_order(n=1000)
    response = post_events(
        daemon,
        make_item("taken-down", hidden=True) | {"feed": "c"},
        make_impression("listed", feed="a"),
        make_item("listed", title="Kept", feeds=["a", "c"]),
    )
    assert (response.status_code, [reject["index"] for reject in response.json()["rejected"]]) == (
        207,
        [0, 2],
    )
    assert "max_feeds" in response.json()["rejected"][0]["reason"]
    daemon.wait_until_drained()
    assert "taken-down" not in daemon.get_feed_order(n=1000)
    assert daemon.get_item("listed", "a")["title"] == "Kept"
    assert [daemon.get_item("listed", feed)["candidate"] for feed in "ab"] == [True, False]


def test_replay_and_the_client_report_a_feed_over_the_limit(daemon, tmp_path):
    events = [make_impression("replayed", feed=feed) for feed in "abc"]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(encode_events(events)))
    result = run_unbait("replay", tmp_path / "events.jsonl", "--url", daemon.url, "--format", "json")
    assert json.loads(result.stdout) == {"accepted": 2, "rejected": 1}
    with pytest.raises(Undelivered, match="max_feeds") as error, Client(daemon.url) as client:
        for event in events:
            client.send(event)
    assert [failure.event["feed"] for failure in error.value.failures] == ["c"]


@pytest.mark.parametrize(
    ("name", "make_update", "expected_reason"),
    [
        ("names", lambda index: make_fields(f"n{index}-", 900), "fields, over the limit of 2,000"),
        ("values", lambda index: {f"n{index}-0": "x" * 800_000}, "over the limit of 2,000,000"),
    ],
)
def test_uncounted_edits_count_towards_the_profile_limit(
    daemon, secondary, paused_consumer, name, make_update, expected_reason
):
    before = daemon.get_json("/status")["events"]
    assert post_events(daemon, make_item(name, title="Kept")).status_code == 200
    with ThreadPoolExecutor(4) as pool:
        responses = list(
            pool.map(
                post_events, [daemon, secondary] * 2, [make_item(name, **make_update(n)) for n in range(4)]
            )
        )
    assert sorted(response.status_code for response in responses) == [200, 200, 400, 400]
    assert all(expected_reason in response.json()["message"] for response in responses if response.is_error)
    paused_consumer.resume()
    assert daemon.wait_until_drained()["events"]["rejected"] - before["rejected"] == 2
    fields = get_fields(daemon, name)
    assert fields["title"] == "Kept"
    assert [f"n{index}-0" in fields for index in range(4)] == [response.is_success for response in responses]


def test_full_item_accepts_a_takedown_and_an_edit_that_does_not_grow_it(daemon):
    daemon.send_events(
        make_item("full", **make_fields("a", 1000)), make_item("full", **make_fields("b", 1000))
    )
    assert "full" in daemon.get_feed_order(n=1000)
    assert post_events(daemon, make_item("full", hidden=True, extra=1)).status_code == 400
    assert post_events(daemon, make_item("full", hidden=False, extra=1)).status_code == 400
    daemon.wait_until_drained()
    assert "full" not in daemon.get_feed_order(n=1000)
    daemon.send_events(
        make_item("full", expires=2_000_000_000), make_item("full", a0=None, title="Swapped", b0=-1)
    )
    fields = get_fields(daemon, "full")
    assert (fields["title"], fields["b0"], fields["hidden"]) == ("Swapped", -1, True)
    assert "extra" not in fields


def test_user_profiles_and_the_names_of_removed_fields_are_limited_too(daemon):
    user = {"event": "user", "user": "large"}
    response = post_events(daemon, *(user | {"fields": {letter * 800_000: None}} for letter in "abc"))
    assert [reject["index"] for reject in response.json()["rejected"]] == [2]


def test_responses_include_metarank_keys(daemon):
    response = post_events(daemon, make_item("timed", title="T"), make_impression("timed")).json()
    assert (response["accepted"], response["updated"], type(response["tookMillis"])) == (2, 1, int)
    assert type(daemon.http.post("/rank/xgboost", json={"items": ["timed"]}).json()["took"]) is int
