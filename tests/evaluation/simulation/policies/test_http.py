import json
from itertools import islice

import pytest

from unbait.evaluation.simulation.episode import simulate_batch
from unbait.evaluation.simulation.policies.http import HttpPolicy
from unbait.evaluation.simulation.sites.news import build_news_site
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world

SITE = build_news_site(seed=1)
RANKED_BATCH, UNRANKED_BATCH = islice(SITE.generate_batches(), 2)
TESTED_ITEM = next(item for item, fields in enumerate(SITE.catalog.fields) if "headlines" in fields)
TESTED_ID = SITE.catalog.item_ids[TESTED_ITEM]
BAIT_HEADLINE = SITE.catalog.fields[TESTED_ITEM]["headlines"][1]


class FakeTransport:
    """Replies to every ranking request with `items`, and records the paths and the events."""

    def __init__(self, items):
        self.items, self.paths, self.events, self.parameters = items, [], [], []

    def request_json(self, method, path, params=None, content=b"[]", **_):
        self.parameters.append(params)
        self.paths.append(path)
        self.events += json.loads(content)
        return {"feed": "default", "ranking": f"served-{len(self.paths)}", "model": None, "items": self.items}

    def get_events(self, kind):
        return [event for event in self.events if event["event"] == kind]


@pytest.mark.parametrize(
    ("headline", "expected_is_bait"), [(BAIT_HEADLINE, True), ("An editor's text", False)]
)
def test_served_list_is_reported_verbatim_and_scored_by_headline(headline, expected_is_bait):
    transport = FakeTransport([{"item": "not-in-catalog"}, {"item": TESTED_ID, "headline": headline}])
    policy = HttpPolicy(SITE, transport, wait_for_counts=False)
    bait_total = sum(simulate_batch(policy, RANKED_BATCH._replace(number=number))[2] for number in range(20))
    rankings = transport.get_events("ranking")
    assert bait_total == pytest.approx(len(rankings) / SITE.slot_count * expected_is_bait)
    assert all(ranking["id"].startswith("served-") and ranking["user"] for ranking in rankings)
    assert {
        tuple((entry["id"], entry["headline"]) for entry in ranking["items"]) for ranking in rankings
    } == {(("not-in-catalog", None), (TESTED_ID, headline))}
    assert {event["item"] for event in transport.get_events("interaction")} == {TESTED_ID}


def test_unranked_pages_shuffle_items_that_service_returns():
    item_ids = SITE.catalog.item_ids[:15]
    transport = FakeTransport([{"item": item_id} for item_id in item_ids])
    simulate_batch(HttpPolicy(SITE, transport, wait_for_counts=False), UNRANKED_BATCH)
    rankings = transport.get_events("ranking")
    lists = {tuple(entry["id"] for entry in ranking["items"]) for ranking in rankings}
    assert transport.paths == ["/feedback", "/rank/default", "/feedback"]
    assert len(lists) == len(UNRANKED_BATCH.users)
    assert {len(set(slate)) for slate in lists} == {SITE.slot_count}
    assert set().union(*lists) == set(item_ids)
    assert {ranking["user"] for ranking in rankings} == {None}


def test_request_and_ranking_event_share_user_session_and_context():
    site = build_world(WORLDS["news"], seed=0)
    transport = FakeTransport([{"item": "item0"}])
    simulate_batch(HttpPolicy(site, transport, wait_for_counts=False), next(site.generate_batches()))
    requests = [(each["user"], each["session"], each["context"]) for each in transport.parameters[1:-1]]
    assert requests == [
        (ranking["user"], ranking["session"], [f"device:{ranking['context']['device']}"])
        for ranking in transport.get_events("ranking")
    ]
    assert len({session for _, session, _ in requests}) == len(requests) > 1
    assert any(event["ranking"] is None for event in transport.get_events("interaction"))


def test_flush_sends_one_dwell_for_each_click():
    transport = FakeTransport([{"item": item_id} for item_id in SITE.catalog.item_ids[:10]])
    policy = HttpPolicy(SITE, transport, wait_for_counts=False)
    simulate_batch(policy, RANKED_BATCH)
    click_count = len(transport.get_events("interaction"))
    policy.flush_signals()
    types = [event["type"] for event in transport.get_events("interaction")]
    assert click_count > 0
    assert types == ["click"] * click_count + ["dwell"] * click_count


@pytest.mark.parametrize(("training_interval", "expected_count"), [(None, 0), (240, 2)])
def test_training_is_requested_every_interval(training_interval, expected_count):
    transport = FakeTransport([{"item": TESTED_ID}])
    policy = HttpPolicy(SITE, transport, wait_for_counts=True, training_interval=training_interval)
    for _ in range(5):
        simulate_batch(policy, RANKED_BATCH)  # 120 positions
    assert transport.paths.count("/train") == expected_count
