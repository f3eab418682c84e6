"""A periodic training against one from nothing, both through `train_model`, on the same events.

A model is trained on the oldest 64% of a log, and then after each of eight further 2%. The last of those is
compared with a training from nothing, on the newest 20%. Quality is the mean AUC within a user for a
satisfied click, from the model alone. Time is CPU time, with joins, features and the state's serialization.
"""

import os
import time

import numpy as np

from benchmarks.quality.public import read_public_table
from unbait.evaluation.metrics import compute_grouped_auc
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.models.training.warm_start import WarmStart
from unbait.scoring import model as layout
from unbait.scoring.facts import FACT
from unbait.scoring.outcomes import join_outcomes
from unbait.scoring.ranking.score import compute_log_score
from unbait.scoring.statistics.logistic import logit, sigmoid

FIRST_SHARE, LAST_SHARE, UPDATE_COUNT = 0.64, 0.8, 8
TOPIC_COUNT, WORD_COUNT, LATENT_DIMENSION = 20, 3_000, 4


def build_facts(times, users, items, is_clicked, is_satisfied):
    exposures = np.zeros(len(times), FACT)
    for name, values in {"time": times, "user": users, "item": items, "feed": 1, "amount": 1}.items():
        exposures[name] = values
    exposures["ranking"] = np.arange(len(times)) + 1
    parts = [exposures, exposures[is_clicked], exposures[is_clicked & is_satisfied]]
    for kind, part in enumerate(parts):
        part["kind"] = kind
    return np.concatenate(parts)


def generate_log(scale, seed=0):
    """Return facts and item fields. Items have titles and topics, and arrive over time. Users have tastes."""
    rng = np.random.default_rng(seed)
    exposure_count, user_count, item_count = (int(size * scale) for size in (1_000_000, 15_000, 5_000))
    words, topics = rng.zipf(1.3, (item_count, 8)) % WORD_COUNT, rng.integers(TOPIC_COUNT, size=item_count)
    fields = {
        index + 1: {"title": " ".join(f"w{word}" for word in words[index]), "topic": f"t{topics[index]}"}
        for index in range(item_count)
    }
    pull = rng.normal(0, 0.15, WORD_COUNT)[words].sum(axis=1)
    quality = rng.normal(0, 0.3, TOPIC_COUNT)[topics] + rng.normal(0, 0.3, item_count)
    item_factors = rng.normal(0, 0.4, (TOPIC_COUNT, LATENT_DIMENSION))[topics]
    user_factors = rng.normal(size=(user_count, LATENT_DIMENSION))

    progress = np.linspace(0, 1, exposure_count)
    items = ((progress + rng.random(exposure_count)) / 2 * item_count).astype(int)
    users = (rng.random(exposure_count) ** 2 * user_count).astype(int)
    taste = np.vecdot(user_factors[users], item_factors[items])
    is_clicked = rng.random(exposure_count) < sigmoid(pull[items] + quality[items] + taste - 2)
    is_satisfied = rng.random(exposure_count) < sigmoid(quality[items] - pull[items] + taste / 2)
    return build_facts(1.7e9 + 86_400 * progress, users + 1, items + 1, is_clicked, is_satisfied), fields


def load_kuairand():
    """Return the facts and fields of KuaiRand-Pure's logged impressions (Gao et al., CIKM 2022)."""
    names = "time_ms", "user_id", "video_id", "is_click", "long_view", "is_like"
    rows = read_public_table("kuairand/early.csv.gz")
    times, users, items, clicks, *signals = np.array([[int(row[name]) for name in names] for row in rows]).T
    fields = {
        int(row["video_id"]) + 1: {
            **{name: row[name] for name in ("author_id", "upload_type", "music_type")},
            "video_duration": float(row["video_duration"] or 0),
            "tag": row["tag"].split(","),
        }
        for row in read_public_table("kuairand/videos.csv.gz")
    }
    return build_facts(times / 1000, users + 1, items + 1, clicks > 0, sum(signals) > 0), fields


def compute_user_aucs(model, outcomes):
    vectors = model.items.get_rows(outcomes["item"], model.reference)
    users = model.users.get_rows(outcomes["user"], np.zeros(2 * model.rank))[:, : model.rank]
    centered = vectors - model.reference
    logits = np.einsum("ntk,nk->tn", centered[:, model.factor_columns].reshape(len(users), 3, -1), users)
    logits[0] += centered[:, layout.HEADLINE_LOGIT] + centered[:, layout.CONTENT_LOGIT]
    logits[1] += vectors[:, layout.GATE_LOGIT]
    logits[2] += centered[:, layout.SATISFACTION_LOGIT] + centered[:, layout.SATISFACTION_RESIDUAL]
    scores = compute_log_score(logit(outcomes["clicks"].mean()), logits, vectors[:, layout.CLICK_RESIDUAL])
    return compute_grouped_auc(outcomes["user"], scores, outcomes["satisfied"] > 0)


def measure_training(facts, fields, options, previous):
    start = time.process_time()
    state = previous and WarmStart.from_bytes(
        previous.warm_start.to_bytes(), previous.warm_start.users.tobytes()
    )
    outcome = train_model(facts, fields, {}, options, previous and previous.model, warm_start=state)
    assert outcome.promoted, outcome.reason
    return time.process_time() - start, outcome


def compare_trainings(facts, fields, options):
    end_times = np.quantile(facts["time"], np.linspace(FIRST_SHARE, LAST_SHARE, UPDATE_COUNT + 1))
    results = [measure_training(facts[facts["time"] <= end_times[0]], fields, options, None)]
    for end_time in end_times[1:]:
        results.append(measure_training(facts[facts["time"] <= end_time], fields, options, results[-1][1]))
    cold_seconds, cold = measure_training(facts[facts["time"] <= end_times[-1]], fields, options, None)
    test = join_outcomes(facts[facts["time"] > end_times[-1]])
    stale_aucs, warm_aucs, cold_aucs = (
        compute_user_aucs(outcome.model, test) for outcome in (results[0][1], results[-1][1], cold)
    )
    warm_seconds = float(np.mean([seconds for seconds, _ in results[1:]]))
    return {
        "cold_seconds": cold_seconds,
        "periodic_seconds": warm_seconds,
        "speedup": cold_seconds / warm_seconds,
        "restarts": sum(outcome.report["start"] == "cold" for _, outcome in results[1:]),
        "first_auc": stale_aucs.mean(),
        "cold_auc": cold_aucs.mean(),
        "periodic_auc": warm_aucs.mean(),
        "±": 1.96 * (warm_aucs - cold_aucs).std() / len(warm_aucs) ** 0.5,
    }


def benchmark_warm_start(device, scale):
    options = TrainingOptions(str(device))
    yield {"log": "generated", **compare_trainings(*generate_log(scale), options)}
    if os.environ.get("UNBAIT_TEST_DATA"):
        yield {"log": "KuaiRand", **compare_trainings(*load_kuairand(), options)}
