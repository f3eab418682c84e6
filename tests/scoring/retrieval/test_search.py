import numpy as np
import pytest

from tests.support.topic_catalog import Request, TopicCatalog
from unbait.scoring.ranking.item_terms import ItemTerms

ITEM_COUNT, TOPIC_COUNT = 20_000, 100
KINDS = ["user", "session", "related"]


@pytest.fixture(scope="module")
def catalog():
    return TopicCatalog(ITEM_COUNT, TOPIC_COUNT, item_share=0.2)


def make_requests(catalog, kind, topics=None):
    return [getattr(catalog, f"make_{kind}_request")(catalog.sample_topic(topics)) for _ in range(10)]


@pytest.mark.parametrize("kind", KINDS)
def test_personal_top_ten_matches_exact_scoring(catalog, kind):
    requests = make_requests(catalog, kind)
    shared_list = catalog.select_top(Request())
    assert np.mean([np.isin(catalog.select_top(each), shared_list) for each in requests]) < 0.3
    assert catalog.measure_recall(requests) >= 0.95


def test_search_scores_a_small_share_of_the_items(catalog, monkeypatch):
    requests, row_counts, compute_gains = make_requests(catalog, "session"), [], ItemTerms.compute_gains

    def count_rows(terms, batch, visitor):
        row_counts.append(len(batch.rows))
        return compute_gains(terms, batch, visitor)

    monkeypatch.setattr(ItemTerms, "compute_gains", count_rows)
    for request in requests:
        catalog.select_top(request)
    assert 0 < sum(row_counts) < 0.1 * ITEM_COUNT * len(requests)


@pytest.mark.parametrize("allowed_share", [0, 0.0003, 0.2, 0.9])
def test_filtered_top_ten_matches_exact_scoring(catalog, allowed_share):
    allowed = np.random.default_rng(0).random(ITEM_COUNT) < allowed_share
    for request in [Request(), *make_requests(catalog, "user")[:3]]:
        request.allowed = allowed
        assert catalog.select_top(request).tolist() == catalog.select_exact_top(request).tolist()


def test_items_that_change_after_indexing_are_found():
    catalog = TopicCatalog(ITEM_COUNT, TOPIC_COUNT, item_share=0.2)
    catalog.select_top(Request())
    new_topics = catalog.change_items(0.1, new_topic_count=4)
    assert catalog.measure_recall([Request()]) == 1
    for kind in KINDS:
        assert catalog.measure_recall(make_requests(catalog, kind, new_topics)) >= 0.95
