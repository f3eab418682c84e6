"""Predicts the better of two unseen headlines in the Upworthy Research Archive (Matias et al., 2021).

The arms of a pair share their test and image, and their click rates differ at z > 1.96. Tests are split by a
hash of their id: 30% are the test set. With --validation, those are excluded and another 20% are tested.

python -m benchmarks.quality.upworthy [--validation] [--text-encoder NAME] [--titles-only]
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from benchmarks.quality.public import read_public_table
from unbait.evaluation.in_memory.service import InMemoryService
from unbait.models.training.pipeline import TrainingOptions
from unbait.service.file_formats.output import print_rows
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.events.schema import CountsEvent, ItemEvent

ARRIVAL_TIME = 1_767_225_600
RIDGE_PENALTIES = (1, 3, 10, 30, 100)


@dataclass
class UpworthyArm:
    item_id: str
    test_id: str
    image_id: str
    headline: str
    lede: str
    exposures: int = 0
    clicks: int = 0


def load_split(use_validation):
    """Return the training arms and the test arms. Rows with the same test, image and headline are pooled."""
    arms = {}
    for row in read_public_table("upworthy/tests.csv.gz"):
        key = row["clickability_test_id"], row["eyecatcher_id"], row["headline"]
        arm = arms.setdefault(key, UpworthyArm(f"arm{len(arms)}", *key, row["lede"]))
        arm.exposures += int(row["impressions"])
        arm.clicks += int(row["clicks"])
    start, end = (3, 5) if use_validation else (0, 3)
    bucketed = [(hash_id(arm.test_id) % 10, arm) for arm in arms.values()]
    training_arms = [arm for bucket, arm in bucketed if bucket >= end]
    return training_arms, [arm for bucket, arm in bucketed if start <= bucket < end]


def find_comparable_pairs(arms):
    """Return the index pairs of the arms that share their test and image."""
    groups = defaultdict(list)
    for index, arm in enumerate(arms):
        groups[arm.test_id, arm.image_id].append(index)
    return [pair for indexes in groups.values() for pair in combinations(indexes, 2)]


def compute_pairwise_accuracy(arms, scores):
    """Return the accuracy on significant pairs, with a 95% margin that is clustered by test."""
    correct_by_test, pairs_by_test = defaultdict(float), defaultdict(int)
    for first_index, second_index in find_comparable_pairs(arms):
        first, second = arms[first_index], arms[second_index]
        difference = first.clicks / first.exposures - second.clicks / second.exposures
        pooled_rate = (first.clicks + second.clicks) / (first.exposures + second.exposures)
        variance = pooled_rate * (1 - pooled_rate) * (1 / first.exposures + 1 / second.exposures)
        if difference**2 > 1.96**2 * variance:
            agreement = np.sign(difference * (scores[first_index] - scores[second_index]))
            correct_by_test[first.test_id] += (1 + agreement) / 2
            pairs_by_test[first.test_id] += 1
    correct, pair_counts = np.array(list(correct_by_test.values())), np.array(list(pairs_by_test.values()))
    accuracy = correct.sum() / pair_counts.sum()
    margin = 1.96 * np.linalg.norm(correct - accuracy * pair_counts) / pair_counts.sum()
    return {"accuracy": accuracy, "±": margin, "pairs": int(pair_counts.sum())}


def generate_events(training_arms, test_arms, titles_only):
    for arm in training_arms + test_arms:
        other_fields = {} if titles_only else {"thumbnail": arm.image_id, "body": arm.lede}
        yield ItemEvent(item=arm.item_id, fields={"title": arm.headline, **other_fields})
    for arm in training_arms:
        yield CountsEvent(item=arm.item_id, exposures=arm.exposures, clicks=arm.clicks)


def score_with_unbait(training_arms, test_arms, titles_only, text_encoder):
    """Return the `headline_pull` of each of `test_arms`."""
    service = InMemoryService(TrainingOptions(text_encoder=text_encoder))
    service.add_events(generate_events(training_arms, test_arms, titles_only), ARRIVAL_TIME)
    service.train_model()
    rows = service.catalog.find_rows(hash_ids([arm.item_id for arm in test_arms]))
    return service.get_ranker().get_item_estimates(rows)[0]


def score_with_baselines(training_arms, test_arms):
    """Fit ridge regressions on TF-IDF unigrams and bigrams. Returns, by baseline, scores for each penalty."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    training_matrix = vectorizer.fit_transform(arm.headline for arm in training_arms)
    test_matrix = vectorizer.transform(arm.headline for arm in test_arms)
    log_rates = np.log([(arm.clicks + 0.5) / arm.exposures for arm in training_arms])
    first, second = np.array(find_comparable_pairs(training_arms)).T
    datasets = {
        "TF-IDF ridge on rates": (training_matrix, log_rates),
        "TF-IDF ridge on differences within a test": (
            training_matrix[first] - training_matrix[second],
            log_rates[first] - log_rates[second],
        ),
    }
    return {
        method: [test_matrix @ Ridge(penalty).fit(*dataset).coef_ for penalty in RIDGE_PENALTIES]
        for method, dataset in datasets.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="test on the validation set")
    parser.add_argument("--titles-only", action="store_true", help="withhold the image id and the lede")
    parser.add_argument("--text-encoder", metavar="NAME", help="a sentence-transformers model")
    args = parser.parse_args()
    training_arms, test_arms = load_split(args.validation)
    methods = score_with_baselines(training_arms, test_arms)
    methods["unbait"] = [score_with_unbait(training_arms, test_arms, args.titles_only, args.text_encoder)]
    rows = []
    for method, settings in methods.items():
        results = (compute_pairwise_accuracy(test_arms, scores) for scores in settings)
        rows.append({"method": method, **max(results, key=lambda result: result["accuracy"])})
    print_rows(rows, "table")


if __name__ == "__main__":
    main()
