"""Sessions and related items in /feeds and /rank, before any training."""

import math

import pytest

from tests.support.editorial import FeedFixture
from tests.support.events import make_interaction
from unbait.scoring.ranking.ranker import SCORE_FACTORS

SPORT, ARTS = "abcd", "efgh"


@pytest.fixture(scope="module")
def site(module_daemon):
    """The arts stories have slightly more clicks."""
    site = FeedFixture(module_daemon)
    return site.publish_items(
        *(site.make_item_events(name, clicks=200, category="sport") for name in SPORT),
        *(site.make_item_events(name, clicks=220, satisfied=110, category="arts") for name in ARTS),
    )


@pytest.mark.parametrize("cap", [(), ("category:4",)])
def test_related_list_starts_with_similar_items(site, cap):
    assert sorted(site.get_order(item=site.get_item_id("a"), n=3, cap=cap)) == list("bcd")


def test_unknown_related_item_gives_the_ordinary_list(site):
    assert site.get_order(item="unknown") == site.get_order()
    assert sorted(site.get_order(n=4)) == list(ARTS)


def test_session_changes_the_list_and_its_factors_multiply_to_the_score(site):
    session = site.get_item_id("reader")
    site.daemon.send_events(
        *(
            make_interaction(site.get_item_id(name), type, session=session, feed=site.feed)
            for name in "abc"
            for type in ("click", "like")
        )
    )
    entries = site.daemon.get_json(site.path, session=session, explain=True)["items"]
    for entry in entries:
        product = math.prod(entry["explain"][name] for name in (*SCORE_FACTORS, "editor"))
        assert product == pytest.approx(entry["score"], rel=1e-4)
    factors = dict(
        zip(site.get_item_names({"items": entries}), (each["explain"] for each in entries), strict=True)
    )
    assert factors["d"]["session"] > 1.2 * factors["e"]["session"]
    assert factors["d"]["repeats"] == 1
    assert site.rank_items("de", session=session) == "de"
    detail = site.daemon.get_json(site.get_item_path("d"), session=session)
    assert detail["explain"]["session"] == pytest.approx(factors["d"]["session"], rel=0.01)
