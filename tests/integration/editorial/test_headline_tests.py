"""Headline tests on a running daemon, and the calibration of their confidence."""

from collections import Counter

import numpy as np
import pytest

from tests.support.daemon import Daemon
from tests.support.editorial import KEYS, FeedFixture
from tests.support.events import make_counts
from unbait.client import Client
from unbait.scoring.ranking.headline_bandit import ARM, HeadlineBandit

CLICKBAIT, ACCURATE = "You will not believe this", "Why reefs bleach"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("headlines"), **KEYS) as daemon:
        yield daemon


@pytest.fixture
def feed_client(daemon):
    feed_client = FeedFixture(daemon)
    return feed_client.publish_items(
        feed_client.make_item_events("a", 0, 0, 0, headlines=[CLICKBAIT, ACCURATE]),
        feed_client.make_item_events("b", 0, 0, 0),
    )


def send_counts(feed_client, headline, exposures, clicks, satisfied):
    feed_client.daemon.send_events(
        make_counts(
            feed_client.get_item_id("a"),
            exposures,
            clicks,
            satisfied=satisfied,
            feed=feed_client.feed,
            headline=headline,
        )
    )


def get_entries(feed_client, **params):
    reply = feed_client.daemon.get_json(feed_client.path, **params)
    return dict(zip(feed_client.get_item_names(reply), reply["items"], strict=False))


def get_test_result(feed_client):
    return feed_client.daemon.get_json(feed_client.get_item_path("a"))["headline_test"]


def put_headlines(feed_client, headlines, **options):
    return feed_client.daemon.http.put(
        f"{feed_client.get_item_path('a')}/headlines", json={"headlines": headlines}, **options
    )


def test_undecided_test_serves_each_headline_and_is_stable_per_user(feed_client):
    assert {get_entries(feed_client)["a"]["headline"] for _ in range(40)} == {CLICKBAIT, ACCURATE}
    titles_by_user = [
        {get_entries(feed_client, user=f"u{n}")["a"]["title"] for _ in range(3)} for n in range(20)
    ]
    assert set(map(frozenset, titles_by_user)) == {frozenset([CLICKBAIT]), frozenset([ACCURATE])}
    assert get_test_result(feed_client)["confidence"] == pytest.approx(0.5)
    assert "headline" not in get_entries(feed_client)["b"]


def test_metric_is_satisfied_clicks_or_clicks_without_them(feed_client):
    send_counts(feed_client, CLICKBAIT, 5000, 1000, 0)
    send_counts(feed_client, ACCURATE, 5000, 500, 0)
    assert (get_test_result(feed_client)["by"], get_test_result(feed_client)["leader"]) == (
        "clicks",
        CLICKBAIT,
    )
    send_counts(feed_client, CLICKBAIT, 0, 0, 100)
    send_counts(feed_client, ACCURATE, 0, 0, 300)
    test = get_test_result(feed_client)
    assert (test["by"], test["leader"], test["confidence"] > 0.999) == ("satisfied", ACCURATE, True)
    assert [arm["rate"] for arm in test["headlines"]] == [0.02, 0.06]
    assert get_entries(feed_client, explore=False)["a"]["title"] == ACCURATE
    assert feed_client.daemon.get_json(f"{feed_client.path}/headlines")["tests"] == [
        {"item": feed_client.get_item_id("a"), **test}
    ]


def test_click_only_history_does_not_make_clickbait_the_leader(feed_client):
    feed_client.daemon.send_events(
        make_counts(feed_client.get_item_id("b"), 10**6, 10**5, feed=feed_client.feed)
    )
    send_counts(feed_client, CLICKBAIT, 700, 400, 19)
    send_counts(feed_client, ACCURATE, 100, 25, 20)
    assert get_test_result(feed_client)["leader"] == ACCURATE


def test_client_reports_served_headlines_automatically(feed_client):
    rng, exposure_counts = np.random.default_rng(0), Counter()
    with Client(feed_client.daemon.url, KEYS["admin_keys"]) as client:
        for visit in range(600):
            served = client.feed(feed_client.feed, user=f"u{visit}")
            client.shown(served, f"u{visit}")
            [entry] = [entry for entry in served.items if entry.item == feed_client.get_item_id("a")]
            exposure_counts[entry.title] += 1
            click_probability, like_probability = {CLICKBAIT: (0.7, 0.1), ACCURATE: (0.4, 0.9)}[entry.title]
            if rng.random() < click_probability:
                for interaction_type in ["click"] + ["like"] * (rng.random() < like_probability):
                    client.interaction(interaction_type, entry.item, served, f"u{visit}")
            if visit % 50 == 49:
                client.flush()
                feed_client.daemon.send_events()
    assert {
        arm["headline"]: arm["exposures"] for arm in get_test_result(feed_client)["headlines"]
    } == exposure_counts
    assert exposure_counts[ACCURATE] > 2 * exposure_counts[CLICKBAIT]


def test_editor_changes_headlines_and_is_audited(feed_client):
    send_counts(feed_client, CLICKBAIT, 500, 100, 10)
    send_counts(feed_client, ACCURATE, 500, 50, 30)
    edited = put_headlines(feed_client, ["You may believe this", ACCURATE]).json()["headline_test"]
    assert [arm["exposures"] for arm in edited["headlines"]] == [0, 500]
    assert put_headlines(feed_client, [ACCURATE]).json()["headline_test"] is None
    assert get_entries(feed_client)["a"]["title"] == ACCURATE
    put_headlines(feed_client, []).raise_for_status()
    assert get_entries(feed_client)["a"]["title"] == "Story a"
    audit_entries = feed_client.daemon.get_json("/audit", item=feed_client.get_item_id("a"))["entries"]
    assert [(entry["control"], entry["after"]) for entry in audit_entries[:2]] == [
        ("headlines", []),
        ("headlines", [ACCURATE]),
    ]


def test_unauthorized_or_invalid_change_is_rejected(feed_client):
    assert (
        put_headlines(
            feed_client, ["x"], headers={"Authorization": f"Bearer {KEYS['read_keys']}"}
        ).status_code
        == 403
    )
    assert "500 characters" in put_headlines(feed_client, ["x" * 501]).json()["message"]
    assert get_test_result(feed_client)["leader"] == CLICKBAIT


def test_confidence_is_calibrated():
    rng, confidences, is_correct = np.random.default_rng(0), [], []
    for _ in range(1500):
        rates, arms = 0.03 * rng.gamma(8, 1 / 8, 3), np.zeros(3, ARM)
        arms["exposures"] = rng.integers(100, 3000, 3)
        arms["clicks"] = rng.binomial(arms["exposures"], rates)
        test = HeadlineBandit("abc", arms, "clicks")
        confidences.append(test.compute_win_probabilities()["abc".index(test.leader)])
        is_correct.append(test.leader == "abc"[rates.argmax()])
    assert np.mean(confidences) == pytest.approx(np.mean(is_correct), abs=0.03)
