"""The visit model that a training fits to logs with planted preferences."""

import numpy as np
import pytest

from tests.support.synthetic_logs import START_TIME, make_count_facts, make_facts
from unbait.models.features.encoder import EmbeddingEncoder, FieldProjection
from unbait.models.features.vectorizer import FieldVectorizer
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.models.visits.fitting import VisitTrainingData, add_visit_model, fit_visit_model
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.model import HEADLINE_LOGIT, ITEM_FACTORS, EmbeddingTable, ModelArtifact
from unbait.scoring.outcomes import join_outcomes

ITEM_COUNT, LIST_COUNT, LIST_LENGTH = 120, 3, 10
INDEXES = np.arange(ITEM_COUNT)
TOPICS, COLORS, IS_BAIT = INDEXES % 4, INDEXES // 4 % 3, INDEXES // 12 % 2
"""Independent attributes of the item with key index + 1."""
KEYS = (INDEXES + 1).astype(np.uint64)
CONTENT = [{"topic": f"t{topic}", "color": f"c{color}"} for topic, color in zip(TOPICS, COLORS, strict=True)]
TITLES = [
    {"title": f"{'you will never believe' if is_bait else 'official report about'} topic{topic} term{topic}"}
    for is_bait, topic in zip(IS_BAIT, TOPICS, strict=True)
]


def generate_visits(compute_rates, session_count=700):
    """`compute_rates` takes session numbers, list numbers and item indexes, which broadcast."""
    rng = np.random.default_rng(0)
    sessions, lists = np.arange(session_count)[:, None], np.arange(LIST_COUNT).repeat(LIST_LENGTH)
    items = rng.random((session_count, ITEM_COUNT)).argsort()[:, : len(lists)]
    is_clicked = rng.random(items.shape) < compute_rates(sessions, lists, items)
    columns = {
        "user": sessions + 1,
        "ranking": sessions * LIST_COUNT + lists + 1,
        "time": START_TIME + 600 * sessions + 120 * lists,
        "context": 1 + sessions // 4 % 2,
    }
    columns = {name: np.broadcast_to(values, items.shape).ravel() for name, values in columns.items()}
    exposures = make_facts(EXPOSURE, items.ravel() + 1, **columns)
    clicks = exposures[is_clicked.ravel()]
    clicks["kind"] = CLICK
    return np.concatenate([exposures, clicks])


def prefer_one_topic(sessions, _, items):
    return np.where(TOPICS[items] == sessions % 4, 0.4, 0.07)


def train(facts, fields, **arguments):
    items = dict(enumerate(fields, 1))
    outcome = train_model(facts, items, {}, TrainingOptions(device="cpu", rank=4), None, **arguments)
    assert outcome.promoted, outcome.reason
    return outcome


def fit_alone(facts, fields, contexts=None):
    """Return the visit model's fit on top of a network that predicts one rate, which is much faster."""
    outcomes, vectorizer = join_outcomes(facts), FieldVectorizer()
    features, width = vectorizer.fit_transform(fields), ITEM_FACTORS.start
    items = EmbeddingTable(np.arange(1, len(fields) + 1, dtype=np.uint64), np.zeros((len(fields), width)))
    model = ModelArtifact(np.zeros(width), np.ones(1), items=items)
    projection = FieldProjection(vectorizer, np.zeros((features.shape[1], width)))
    encoder = EmbeddingEncoder(projection, projection, items, model.reference)
    item_index, is_exposure_column = outcomes["item"].astype(int) - 1, np.zeros(features.shape[1], bool)
    data = VisitTrainingData(
        outcomes, item_index, np.ones(len(outcomes)), features, is_exposure_column, contexts or {}
    )
    fitted = fit_visit_model(data, model, encoder, None, int(0.85 * len(outcomes)), 0)
    return add_visit_model(model, encoder, features, *fitted)[0]


def get_embeddings(model, keys=KEYS):
    return model.items.get_rows(keys, model.reference)[:, model.embedding_columns]


def compute_similarity_gap(model, labels):
    """Return the mean similarity of two items with equal `labels`, less that of two with different ones."""
    embeddings = get_embeddings(model, np.arange(1, len(labels) + 1, dtype=np.uint64))
    similarities, is_equal = embeddings @ embeddings.T, labels[:, None] == labels
    return similarities[is_equal & ~np.eye(len(labels), dtype=bool)].mean() - similarities[~is_equal].mean()


@pytest.fixture(scope="module")
def topic_outcome():
    contexts = {1: np.array([11], np.uint64), 2: np.array([12], np.uint64)}
    return train(generate_visits(prefer_one_topic), CONTENT, contexts=contexts)


def test_similarity_follows_the_field_that_preferences_follow(topic_outcome):
    assert compute_similarity_gap(topic_outcome.model, TOPICS) > 1
    assert compute_similarity_gap(topic_outcome.model, COLORS) < 0.1


def test_context_that_explains_nothing_gets_no_vector(topic_outcome):
    assert topic_outcome.model.visits.context_vectors == {}


def test_stored_encoder_reproduces_embeddings_and_embeds_new_items(topic_outcome):
    encoder, model = EmbeddingEncoder.from_bytes(topic_outcome.encoder.to_bytes(), "cpu"), topic_outcome.model
    encoded = encoder.encode_items(dict(enumerate([*CONTENT, {"topic": "t2"}], 1))).values
    *known, new = encoded[:, model.embedding_columns]
    np.testing.assert_allclose(known, get_embeddings(model), atol=0.005)
    assert (known @ new)[TOPICS == 2].min() > (known @ new)[TOPICS != 2].max() + 0.5


def test_topic_that_is_new_in_an_update_gets_its_own_direction(topic_outcome):
    vectorizer = FieldVectorizer()
    features = vectorizer.fit_transform([{"topic": topic} for topic in ("new", "new", "t0", "t0")])
    weights = topic_outcome.encoder.embedder.build_weights(vectorizer, np.zeros(features.shape[1]))
    new, _, old, _ = features @ weights
    assert new @ new == pytest.approx(old @ old, rel=0.3)
    assert abs(new @ old) < 0.4 * (new @ new)


def test_log_without_preferences_weakens_the_visit_and_keeps_related_items(topic_outcome):
    model = fit_alone(generate_visits(lambda *_: 0.15), CONTENT)
    weights, topic_weights = model.visits.weights, topic_outcome.model.visits.weights
    assert weights.variance * weights.gain < topic_weights.variance * topic_weights.gain / 5
    assert compute_similarity_gap(model, TOPICS) > 0.15


def test_unsatisfied_clicks_count_little_where_they_predict_nothing():
    facts = generate_visits(lambda *_: 0.3)
    likes = facts[(facts["kind"] == CLICK) & (TOPICS[facts["item"] - 1] == facts["user"] % 4)]
    likes["kind"] = SATISFACTION
    assert fit_alone(np.concatenate([facts, likes]), CONTENT).visits.weights.unsatisfied_value < 0.2


@pytest.mark.parametrize("has_exposures", [True, False])
def test_items_without_fields_become_similar_through_co_clicks(has_exposures):
    facts = generate_visits(prefer_one_topic)
    model = fit_alone(facts if has_exposures else facts[facts["kind"] == CLICK], [{}] * ITEM_COUNT)
    assert compute_similarity_gap(model, TOPICS) > 0.3


@pytest.mark.parametrize("has_content", [True, False])
def test_clickbait_is_not_similar_to_other_clickbait(has_content):
    def prefer_bait(sessions, lists, items):
        is_susceptible = sessions // 4 % 2
        return prefer_one_topic(sessions, lists, items) * (1 + 4 * IS_BAIT[items] * is_susceptible) / 2

    fields = [
        title | content if has_content else title for title, content in zip(TITLES, CONTENT, strict=True)
    ]
    model = train(generate_visits(prefer_bait), fields).model
    headline_logits = model.items.get_rows(KEYS, model.reference)[:, HEADLINE_LOGIT]
    assert np.corrcoef(headline_logits, IS_BAIT)[0, 1] > 0.9
    assert compute_similarity_gap(model, IS_BAIT) < 0.05
    assert compute_similarity_gap(model, TOPICS) > 0.8


def test_correlated_context_values_share_one_effect():
    def prefer_color_by_region(sessions, _, items):
        return np.where((COLORS[items] == 0) & (sessions // 4 % 2 == 0), 0.3, 0.1)

    contexts = {1: np.array([11, 21], np.uint64), 2: np.array([12], np.uint64)}
    model = fit_alone(generate_visits(prefer_color_by_region), CONTENT, contexts=contexts)
    north, south = (
        get_embeddings(model) @ model.visits.sum_context_vectors(each) for each in contexts.values()
    )
    difference = north - south
    assert difference[COLORS == 0].mean() - difference[COLORS != 0].mean() == pytest.approx(
        np.log(3), abs=0.3
    )


def test_totals_alone_give_every_one_of_many_topics_its_related_items():
    topics = np.arange(600) % 200
    rng = np.random.default_rng(0)
    exposures = 100_000 // (1 + topics)
    facts = make_count_facts(exposures, rng.binomial(exposures, 0.05))
    model = fit_alone(facts, [{"topic": f"t{topic}"} for topic in topics])
    embeddings = get_embeddings(model, np.arange(1, 601, dtype=np.uint64))
    nearest = (embeddings[:200] @ embeddings[200:400].T).argmax(axis=1)
    np.testing.assert_array_equal(nearest, np.arange(200))
