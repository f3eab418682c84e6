from collections import Counter

import numpy as np
import pytest

from unbait.scoring.ranking.diversity import DiversityCaps
from unbait.scoring.ranking.thompson_sampling import ThompsonSample


def test_inverse_propensities_of_capped_list_are_unbiased():
    rng, trial_count = np.random.default_rng(0), 1500
    mean, stddev = np.linspace(0.6, 0, 6, dtype=np.float32), np.full(6, 0.4, np.float32)
    caps = DiversityCaps(np.array([[1, 1, 1, 2, 2, 0], [1, 2, 2, 2, 1, 1]]), [1, 2])
    occurrences, mean_weights = Counter(), Counter()
    for _ in range(trial_count):
        value = mean + stddev * rng.standard_normal(6, np.float32)
        selected = caps.select_candidates(np.argsort(-value).tolist(), 3)
        propensities = caps.compute_propensities(ThompsonSample(mean, stddev, value, np.array(selected)))
        for position_and_item, propensity in zip(enumerate(selected), propensities, strict=True):
            occurrences[position_and_item] += 1
            mean_weights[position_and_item] += 1 / propensity / trial_count
    frequent_weights = [mean_weights[pair] for pair, count in occurrences.items() if count > 150]
    assert len(frequent_weights) > 8
    assert frequent_weights == pytest.approx([1] * len(frequent_weights), abs=0.2)
