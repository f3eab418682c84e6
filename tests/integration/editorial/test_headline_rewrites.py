"""How a changed headline affects the score, and what the model learns from headline tests."""

import numpy as np
import pytest

from tests.support.daemon import Daemon
from tests.support.events import make_counts, make_item

START, HOUR = 1_767_225_600, 3600


@pytest.fixture(scope="module")
def untrained_daemon(tmp_path_factory):
    """Shared by the tests that train no model. Each has its own feed, and an item named after that feed."""
    with Daemon(tmp_path_factory.mktemp("rewrites")) as daemon:
        yield daemon


def make_background_events(feed="default"):
    """Thirty items with ordinary click rates."""
    return [make_item(f"i{n}", START, title=f"Report {n}") for n in range(30)] + [
        make_counts(f"i{n}", 5000, 300 + 10 * n, satisfied=150 + 5 * n, timestamp=START + HOUR, feed=feed)
        for n in range(30)
    ]


def make_high_counts(item, feed="default"):
    return make_counts(item, 5000, 2000, satisfied=1800, timestamp=START + HOUR, feed=feed)


def test_rewrite_starts_from_known_click_rate_and_follows_new_clicks(start_daemon):
    daemon = start_daemon()
    daemon.send_events(
        *make_background_events(), make_item("a", START, title="Report 30"), make_high_counts("a")
    )
    assert daemon.train_model()["promoted"]
    before = daemon.get_item("a")["explain"]
    assert before["clicks"] > 2

    daemon.send_events(make_item("a", START + 2 * HOUR, headlines=["Why tides turn"]))
    late_counts = make_counts("a", 1000, 400, satisfied=360, timestamp=START + HOUR)
    for run_step in (lambda: None, lambda: daemon.send_events(late_counts), daemon.train_model):
        run_step()
        after = daemon.get_item("a")["explain"]
        assert daemon.get_feed_order()[0] == "a"
        assert after["sample_size"] < before["sample_size"] - 0.03
        assert after["satisfaction"] == pytest.approx(before["satisfaction"], abs=0.02)
    assert daemon.get_item("a")["clicks"] == 2400

    daemon.send_events(make_counts("a", 1000, 20, satisfied=18, timestamp=START + 2 * HOUR))
    assert daemon.get_feed_order(n=31)[-1] == "a"


def test_small_correction_keeps_score(untrained_daemon, feed):
    daemon, item = untrained_daemon, f"{feed}-item"
    daemon.send_events(
        *make_background_events(feed),
        make_item(item, START, title="Earthquake kills 12"),
        make_high_counts(item, feed),
    )
    score = daemon.get_item(item, feed)["score"]
    corrections = ["Earthquake kills 14", "Earthquake kills at least 14", "Earthquake kills at least 30"]
    for hour, title in enumerate(corrections, 2):
        daemon.send_events(make_item(item, START + hour * HOUR, title=title))
        assert daemon.get_item(item, feed)["score"] == pytest.approx(score, rel=0.01)


def test_rewrite_gives_same_score_before_or_after_older_clicks(untrained_daemon, feed):
    daemon, item, late_feed = untrained_daemon, f"{feed}-item", f"{feed}-late"
    daemon.send_events(
        make_item(item, START, title="Report 30"), *make_background_events(feed), make_high_counts(item, feed)
    )
    daemon.send_events(make_item(item, START + 2 * HOUR, title="Why tides turn"))
    daemon.send_events(*make_background_events(late_feed), make_high_counts(item, late_feed))
    in_order, out_of_order = daemon.get_item(item, feed), daemon.get_item(item, late_feed)
    assert out_of_order["score"] == pytest.approx(in_order["score"], rel=1e-3)
    assert out_of_order["explain"]["sample_size"] < 0.95


def test_model_learns_headline_effect_from_headline_tests(start_daemon):
    """Base rates vary widely, and are confounded: low-rate items list the stronger headline first."""
    rng, daemon, events = np.random.default_rng(0), start_daemon(), []
    for n in range(60):
        rate, headlines = 0.03 * np.exp(rng.normal(0, 0.7)), [f"Report on case {n}", f"Secret of case {n}"]
        events.append(make_item(f"i{n}", headlines=headlines[::-1] if rate < 0.03 else headlines))
        events += [
            make_counts(f"i{n}", 4000, int(rng.binomial(4000, rate * lift)), headline=headline)
            for headline, lift in zip(headlines, (1, 1.5), strict=True)
        ]
    daemon.send_events(
        *events, make_item("neutral", title="Report on case x"), make_item("strong", title="Secret of case x")
    )
    assert daemon.train_model()["promoted"]
    neutral, strong = (daemon.get_item(item)["explain"]["headline_pull"] for item in ("neutral", "strong"))
    assert strong / neutral == pytest.approx(1.5, rel=0.12)


def test_retained_headline_or_punctuation_change_keeps_score(untrained_daemon, feed):
    daemon, item = untrained_daemon, f"{feed}-item"
    daemon.send_events(
        *make_background_events(feed), make_item(item, START, title="Report 30"), make_high_counts(item, feed)
    )
    score = daemon.get_item(item, feed)["score"]
    variants = {"headlines": ["Report 30", "Other"]}
    for fields in (variants, {"headlines": []}, {"title": "Report 30."}, variants, {"headlines": ["Other"]}):
        daemon.send_events(make_item(item, **fields))
        assert daemon.get_item(item, feed)["score"] == pytest.approx(score)
    for title, expected in (("Report 30.", "Other"), ("Corrected", "Corrected")):
        daemon.send_events(make_item(item, title=title))
        assert daemon.get_item(item, feed)["title"] == expected
