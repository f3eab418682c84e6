import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_logs import build_ranker, compute_scores, make_count_facts, make_visit_facts
from unbait.models.features.encoder import EmbeddingEncoder
from unbait.models.features.text import load_sentence_encoder
from unbait.models.features.vectorizer import FieldVectorizer
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.model import HEADLINE_LOGIT, EmbeddingTable
from unbait.stream.repositories.models.embeddings import decode_vectors, encode_vectors

FLOAT16_TOLERANCE = {"rel": 1e-3, "abs": 1e-3}
CPU_OPTIONS = TrainingOptions(device="cpu")
SCALAR = st.one_of(st.text(max_size=20), st.booleans(), st.integers(-(10**40), 10**40), st.floats())
FIELDS = st.dictionaries(st.sampled_from(["title", "x", ""]), st.one_of(SCALAR, st.lists(SCALAR, max_size=4)))


@pytest.fixture(scope="module")
def trained():
    """Users in Norway click one category, and those in Peru the other."""
    rng = np.random.default_rng(0)
    items = {key: {"category": f"c{key % 2}", "title": f"the story {key}"} for key in range(1, 41)}
    users = {key: {"country": ["NO", "PE"][key % 2]} for key in range(1, 601)}
    item, user = rng.integers(1, 41, 6000), rng.integers(1, 601, 6000)
    facts = make_visit_facts(item, user, rng.random(6000) < np.where(item % 2 == user % 2, 0.4, 0.1))
    outcome = train_model(facts, items, users, CPU_OPTIONS, None)
    return items, facts, outcome.model, EmbeddingEncoder.from_bytes(outcome.encoder.to_bytes(), "cpu")


def test_deserialized_encoder_reproduces_model_vectors(trained):
    items, _, model, encoder = trained
    encoded = encoder.encode_items(items)
    assert encoded.values.dtype == np.float32
    assert encoded.values == pytest.approx(
        model.items.get_rows(encoded.keys, model.reference), **FLOAT16_TOLERANCE
    )
    assert encoder.encode_items({}).values.shape == (0, len(model.reference))


def test_cold_start_user_gets_factors_from_profile(trained):
    _, facts, model, encoder = trained
    norway, peru = encoder.encode_users(
        {1001: {"country": "NO"}, 1002: {"country": "PE"}}, EmbeddingTable()
    ).values
    ranker = build_ranker(facts, model)
    assert (
        np.divide(*compute_scores(ranker, [1, 0], norway)) > 2
        and np.divide(*compute_scores(ranker, [0, 1], peru)) > 2
    )


def test_profile_edit_keeps_factors_learned_from_clicks(trained):
    *_, model, encoder = trained
    edited = encoder.encode_users({2: {"country": "PE"}}, model.users)
    reverted = encoder.encode_users({2: {"country": "NO"}}, edited)
    assert reverted.values[0] == pytest.approx(model.users.values[1], **FLOAT16_TOLERANCE)
    assert edited.values[0] != pytest.approx(reverted.values[0], abs=0.01)


def test_repeated_profile_updates_do_not_accumulate_rounding_error(trained):
    *_, model, encoder = trained
    profiles = {key: {"country": ["NO", "PE"][key % 2]} for key in range(1, 601)}
    users = first = decode_vectors(encode_vectors(encoder.encode_users(profiles, model.users)))
    for _ in range(50):
        users = decode_vectors(encode_vectors(encoder.encode_users(profiles, users)))
    assert users.values == pytest.approx(first.values, abs=1e-6)


def test_value_above_float16_range_is_clipped():
    vectors = EmbeddingTable(np.array([1], np.uint64), np.array([[-2.5, 3e6]], np.float32))
    assert decode_vectors(encode_vectors(vectors)).values.tolist() == [[-2.5, 65504]]


def test_erased_user_encodes_as_new_user(trained):
    *_, encoder = trained
    erased, new_user = encoder.encode_users(
        {2: {"country": "NO"}, 5000: {"country": "NO"}}, EmbeddingTable()
    ).values
    assert (erased == new_user).all()


@pytest.mark.parametrize(
    "make_value", [lambda x: 1e25 * x, lambda x: [x, 0.5, -x], lambda x: ["a", f"t{x > 0}"]]
)
def test_numbers_embeddings_and_lists_predict_clicks(make_value):
    latent = np.random.default_rng(0).normal(size=100)
    items = {key + 1: {"thumbnail": make_value(float(x))} for key, x in enumerate(latent)}
    facts = make_count_facts([1000] * 80, np.round(100 * np.exp(0.4 * latent[:80])))
    unseen = train_model(facts, items, {}, CPU_OPTIONS, None).model.items.values[80:]
    assert np.corrcoef(unseen[:, HEADLINE_LOGIT], latent[80:])[0, 1] > 0.7


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(FIELDS, min_size=1, max_size=6), st.lists(FIELDS, max_size=3))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_fields_give_bounded_features(known, new):
    vectorizer = FieldVectorizer()
    for matrix in (vectorizer.fit_transform(known * 2), vectorizer.transform(new)):
        assert (np.abs(matrix.data) <= 4.001).all()


def test_sentence_encoder_generalizes_pull_to_unseen_words():
    pytest.importorskip("sentence_transformers", reason="the `text` extra is not installed")
    animals = "puppy kitten panda otter rabbit penguin koala hamster duckling dolphin squirrel hedgehog"
    money = "tariff budget pension audit mortgage dividend deficit invoice payroll taxation revenue interest"
    words = [*animals.split(), *money.split(), "giraffe", "banking"]  # Each is in one title only.
    fields = {key: {"title": f"the {word}"} for key, word in enumerate(words, 1)}
    facts = make_count_facts([5000] * 24, [750] * 12 + [250] * 12)

    def compute_pull_ratio(text_encoder):
        model = train_model(
            facts, fields, {}, TrainingOptions(device="cpu", text_encoder=text_encoder), None
        ).model
        giraffe, banking = build_ranker(facts, model, 26).get_item_estimates(np.array([24, 25]))[0]
        return giraffe / banking

    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        load_sentence_encoder(name, "cpu")
    except OSError as error:
        pytest.skip(f"the sentence encoder could not be downloaded: {error}")
    assert compute_pull_ratio(name) > 1.5 > compute_pull_ratio(None)
