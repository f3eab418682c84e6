import doctest
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from safetensors.numpy import save

from tests.support.servers import REPOSITORY_ROOT
from unbait.models import CounterfactualRecommender


def list_items(model, user, n=10, **options):
    return [entry.item for entry in model.recommend(user, n, **options)]


def test_documented_example_passes_doctest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(REPOSITORY_ROOT / "docs/library.md"), module_relative=False)
    assert result.attempted > 10 and not result.failed


def test_importing_a_submodule_does_not_load_torch():
    script = (
        "import sys, unbait.models.data.dataset, unbait.models.recommender; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).strip() == "False"


def test_recommends_plain_stories_of_the_preferred_section(model):
    assert set(list_items(model, 0, 5)) <= set(range(0, 12, 2))
    assert set(list_items(model, 1, 5)) <= set(range(12, 26, 2))


def test_recommendations_are_the_highest_predicted_scores(model, items):
    predicted = model.predict(items.select("item", user=3)).sort("score", descending=True)
    recommended = model.recommend(3, n=100)
    assert [entry.item for entry in recommended] == predicted["item"].to_list()
    assert [entry.score for entry in recommended] == pytest.approx(predicted["score"].to_list())
    assert model.recommend(3, n=0) == []


def test_click_rate_is_calibrated_and_includes_the_headline(model, interactions):
    groups = model.predict(interactions).group_by("true_rate").agg(pl.col("click_rate").mean())
    assert groups["click_rate"].to_list() == pytest.approx(groups["true_rate"].to_list(), abs=0.035)


def test_click_rate_includes_how_readily_a_user_clicks(interactions, items):
    is_rare_clicker = pl.col("user") < 6
    log = interactions.with_columns(pl.col("clicked") & (~is_rare_clicker | (pl.row_index() % 5 == 0)))
    predicted = CounterfactualRecommender("cpu").fit(log, items).predict(log)
    groups = predicted.group_by(is_rare_clicker).agg(pl.mean("clicked", "click_rate"))
    assert groups["click_rate"].to_list() == pytest.approx(groups["clicked"].to_list(), abs=0.025)


def test_unknown_ids_get_average_predictions(model):
    assert model.recommend("nobody") == model.recommend(None) != model.recommend(0)
    pairs = pl.DataFrame({"user": ["nobody", None, "0", "0"], "item": ["1", "1", "new", None]})
    _, _, rates, scores = model.predict(pairs)
    assert (rates[0], scores[0]) == (rates[1], scores[1]) and (rates[2], scores[2]) == (rates[3], scores[3])
    assert 0.08 < rates[2] < 0.6 and 0 < scores[2] < rates[2]


def test_item_without_interactions_is_scored_by_its_fields(model):
    plain, bait = model.predict({"user": [1, 1], "item": [24, 25]}).to_dicts()
    assert bait["click_rate"] > 1.5 * plain["click_rate"] and plain["score"] > 1.5 * bait["score"]


def test_excluded_and_clicked_items_are_left_out(model, interactions):
    ranking = list_items(model, 0, 100)
    assert list_items(model, 0, 3, exclude=[str(ranking[0]), "unknown"]) == ranking[1:4]
    clicked = set(interactions.filter("clicked", user=0)["item"])
    assert list_items(model, 0, 100, unclicked=True) == [item for item in ranking if item not in clicked]
    assert model.recommend(0, exclude=ranking) == []


def test_pandas_and_arrow_tables_with_other_names_and_types_give_the_same_model(model, interactions, items):
    log = interactions.to_pandas().rename(columns={"user": "userId", "item": "sku", "clicked": "opened"})
    log = log.astype({"userId": float, "opened": int, "satisfied": "boolean"})
    log.loc[log["opened"] == 0, "satisfied"] = None
    catalog = items.with_columns(pl.col("item").cast(pl.String)).rename({"item": "sku"}).to_arrow()
    other = CounterfactualRecommender("cpu").fit(log, catalog, columns={"item": "sku", "clicks": "opened"})
    assert other.recommend("7") == [(str(item), score) for item, score in model.recommend(7.0)]
    assert (
        other.predict(log.head(3))["score"].tolist() == model.predict(interactions.head(3))["score"].to_list()
    )


@pytest.mark.parametrize("row_count", [0, 2])
def test_predict_returns_the_table_type_that_it_was_given(model, row_count):
    frame = pd.DataFrame({"user": [1, 2], "item": [3, 4], "score": 0}, index=[9, 5]).head(row_count)
    expected = model.predict(pl.from_pandas(frame))["score"].to_list()
    assert model.predict(frame)["score"].to_dict() == dict(zip(frame.index, expected, strict=True))
    assert model.predict(pa.table(frame))["score"].to_pylist() == expected
    assert model.predict([(1, 3), (2, 4)][:row_count])["score"].to_list() == expected
    assert not frame["score"].any()


def test_clicks_alone_are_debiased_by_the_headline(interactions, items):
    thread_count = torch.get_num_threads()
    clicks = interactions.filter("clicked").select("user", "item")
    model = CounterfactualRecommender("cpu").fit(clicks, items.rename({"title": "Title"}))
    assert model.report["objective"] == "bpr" and torch.get_num_threads() == thread_count
    plain, bait = model.predict_headline_pull(items.head(2).rename({"title": "Title"}))
    assert bait > 1.3 * plain
    predicted = model.predict(interactions).group_by(pl.col("item") % 2).mean().sort("item")
    assert (
        predicted["score"][1] / predicted["score"][0]
        < 0.8 * predicted["click_rate"][1] / predicted["click_rate"][0]
    )


def test_totals_without_users_rank_by_satisfied_clicks(interactions, items):
    totals = interactions.group_by("item").agg(pl.len().alias("impressions"), pl.sum("clicked", "satisfied"))
    model = CounterfactualRecommender("cpu").fit(totals, items)
    assert all(item % 2 == 0 for item in list_items(model, None))
    rates = model.predict(totals)["click_rate"].to_numpy()
    assert rates == pytest.approx((totals["clicked"] / totals["impressions"]).to_numpy(), abs=0.1)


def test_positions_and_publication_times_correct_the_score():
    rng, start = np.random.default_rng(0), datetime(2025, 1, 1, tzinfo=UTC)
    item, age_days = rng.integers(30, size=20_000), rng.uniform(0, 3, 20_000)
    position = rng.integers(4, size=len(item)) + 3 * (item % 2)
    clicked = rng.random(len(item)) < 0.8 * 0.5**age_days / (1 + position)
    times = (start.timestamp() + (item + age_days) * 86_400) * 1000
    log = pl.DataFrame({"item": item, "pos": position, "time_ms": times, "click": clicked})
    items = pl.DataFrame({"id": range(30), "published_at": [start + timedelta(day) for day in range(30)]})
    model = CounterfactualRecommender("cpu").fit(log.filter(item + age_days < 29.5), items)
    # Item 29 was shown in low positions, and item 28 has the higher observed rate.
    assert list_items(model, None, 2) == [29, 28]


def test_too_few_clicks_warn_and_rank_by_counts(tmp_path):
    log = {"user": ["a", "b", "a", "b"], "item": ["x", "x", "y", "y"], "clicked": [0, 0, 1, 1]}
    with pytest.warns(UserWarning, match="training needs 10 clicks"):
        CounterfactualRecommender("cpu").fit(log).save(tmp_path / "model")
    model = CounterfactualRecommender.load(tmp_path / "model")
    assert list_items(model, "a") == ["y", "x"]
    assert model.predict(log)["click_rate"].is_between(0, 1).all()
    with pytest.raises(ValueError, match="needs a trained model"):
        model.predict_headline_pull({"title": ["A report"]})


def test_loaded_model_gives_identical_results(model, interactions, items, tmp_path):
    model.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    loaded = CounterfactualRecommender.load(str(tmp_path / "model"))
    assert loaded.recommend(4, unclicked=True) == model.recommend(4, unclicked=True)
    assert loaded.predict(interactions).equals(model.predict(interactions))
    assert np.array_equal(loaded.predict_headline_pull(items), model.predict_headline_pull(items))
    assert loaded.report == model.report


@pytest.mark.parametrize(
    "data",
    [
        b"",
        pickle.dumps([]),
        save({"unbait.recommender": np.frombuffer(b'{"format": 9}', np.uint8)}),
        save({}),
    ],
    ids=["empty", "pickle", "later format", "other safetensors"],
)
def test_load_refuses_other_files(data, tmp_path):
    (tmp_path / "model").write_bytes(data)
    with pytest.raises(ValueError, match=r"cannot load .*model as a saved CounterfactualRecommender"):
        CounterfactualRecommender.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend(1, n=-1), "n must be an integer of at least 0, not -1"),
        (lambda model: model.recommend([1, 2]), r"user must hold ids .* not \[1, 2\]"),
        (lambda model: model.predict({"item": [1]}), "pairs has no `user` column"),
        (
            lambda model: model.predict_headline_pull({"text": ["a"]}),
            r"none of the exposure columns \['title'\]",
        ),
        (lambda _: CounterfactualRecommender().recommend(1), "call fit or load first"),
        (lambda _: CounterfactualRecommender("gpu"), "the device must be auto"),
    ],
)
def test_invalid_call_names_its_cause(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
