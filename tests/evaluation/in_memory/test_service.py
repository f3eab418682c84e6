import numpy as np
import pytest

from unbait.evaluation.in_memory.service import InMemoryService, ListRequest
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.events.schema import CountsEvent, ImpressionEvent, InteractionEvent, ItemEvent

NOW = 1_767_225_600
TOPICS = ("sport", "food", "travel", "science")
ITEM_IDS = [f"{topic}{number}" for topic in TOPICS for number in range(8)]


@pytest.fixture
def service():
    """32 items with equal totals, in four topics."""
    service = InMemoryService()
    service.add_events([ItemEvent(item=id, fields={"topic": id[:-1]}) for id in ITEM_IDS], NOW)
    service.add_events([CountsEvent(item=id, exposures=1000, clicks=100) for id in ITEM_IDS], NOW)
    return service


def select_top_ids(service, n, **request):
    rows = service.select_top(n, ListRequest(**request)).order
    return service.aggregator.id_table.get_ids(service.catalog.keys[rows])


def make_reads(item_ids, **visitor):
    return [
        event
        for id in item_ids
        for event in (ImpressionEvent(item=id, **visitor), InteractionEvent(item=id, type="click", **visitor))
    ]


def test_session_history_personalizes_and_joins_user_at_sign_in(service):
    read_ids = ["sport0", "sport1", "sport2"]
    service.add_events(make_reads(read_ids, session="s"), NOW)
    unread = {"excluded_items": hash_ids(read_ids).tolist()}
    default_ids = select_top_ids(service, 5, **unread)
    session_ids = select_top_ids(service, 5, session=hash_id("s"), **unread)
    assert sorted(session_ids) == ITEM_IDS[3:8] != sorted(default_ids)
    assert select_top_ids(service, 5, user=hash_id("u"), **unread) == default_ids
    service.add_events([ImpressionEvent(item="food0", user="u", session="s")], NOW)
    assert sorted(select_top_ids(service, 5, user=hash_id("u"), **unread)) == ITEM_IDS[3:8]


def test_related_items_share_topic_and_omit_item(service):
    assert sorted(select_top_ids(service, 7, related_item=hash_id("food0"))) == ITEM_IDS[9:16]


def test_history_keeps_newest_exposures(service):
    events = [ImpressionEvent(item=f"i{index}", user="u", timestamp=NOW + index) for index in range(700)]
    for batch in (events[:600], events[600:]):
        service.add_events(batch, NOW + 700)
    history = service.histories.get_history(hash_id("u"), 0)
    assert (history["kind"] == EXPOSURE).all()
    assert (history["time"] - NOW).tolist() == list(range(700 - MAX_HISTORY_EXPOSURES, 700))


def test_small_changes_reach_next_list(service):
    select_top_ids(service, 1)
    service.add_events([CountsEvent(item="new", exposures=1000, clicks=500)], NOW)
    assert select_top_ids(service, 1) == ["new"]
    service.add_events([ItemEvent(item="new", fields={"expires": NOW + 10})], NOW + 1)
    assert select_top_ids(service, 1) == ["new"]
    service.add_events([], NOW + 10)
    assert "new" not in select_top_ids(service, 40)
    service.add_events([ItemEvent(item="food0", fields={"feeds": ["other"]})], NOW + 11)
    assert "food0" not in select_top_ids(service, 40)
    assert "food0" in select_top_ids(service, 40, feed="other")


def test_item_added_after_training_is_encoded_from_its_fields(service):
    service.add_events([CountsEvent(item=id, exposures=1000, clicks=400) for id in ITEM_IDS[:8]], NOW + 1)
    service.add_events([CountsEvent(item=id, exposures=1000, clicks=100) for id in ITEM_IDS[8:]], NOW + 1)
    assert service.train_model().promoted
    service.add_events([ItemEvent(item=topic, fields={"topic": topic}) for topic in TOPICS[:2]], NOW + 2)
    sport_score, food_score = service.score_items(hash_ids(TOPICS[:2]), ListRequest())
    assert sport_score > 1.5 * food_score
    assert np.isfinite(service.score_items(hash_ids(["unknown"]), ListRequest())).all()
