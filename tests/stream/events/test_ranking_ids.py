"""Ranking ids that encode their feed."""

from tests.support.decoding import decode_document
from tests.support.events import encode_events, make_impression, make_ranking
from unbait.stream.events.ranking_ids import make_ranking_id, may_encode_feed, resolve_feeds

UUID_WITH_SEPARATOR = "3f2b8c1d-feed-4a6e-9c3b-7d5e1f0a2b4c"


def test_event_without_feed_takes_the_feed_of_its_ranking_id():
    ranking_id = make_ranking_id("首页")
    documents = [
        make_ranking(ranking_id, ["a"]),
        make_impression("a", ranking=ranking_id),
        make_impression("a", ranking=ranking_id, feed="other"),
        make_impression("a", ranking=UUID_WITH_SEPARATOR),
    ]
    resolve_feeds(events := list(map(decode_document, documents)))
    assert [event.feed for event in events] == ["首页", "首页", "other", None]


def test_prefilter_ignores_a_uuid_that_contains_the_separator():
    documents = [make_impression("a", ranking=id) for id in (UUID_WITH_SEPARATOR, make_ranking_id("home"))]
    records = encode_events(documents)
    assert not may_encode_feed(records[0])
    assert may_encode_feed(b"".join(records))
