import json

import pytest

from unbait.scoring.model import ModelArtifact

STORED_HEADER = {
    "format": 2,
    "reference": [0.0] * 12,
    "position_curve": [1.0] * 14,
    "effect": "natural",
    "click_spread": 0.1,
    "liking_spread": 0.2,
    "kept_pull": 0.3,
    "guess_scale": 2.0,
    "satisfaction_delay": 45.0,
    "rated_since": 100.0,
    "onsets": {"7": 200.0},
    "silent_feeds": [7],
    "trained_until": 300.0,
}


def test_stored_header_keys_map_to_fields_and_back():
    model = ModelArtifact.from_header(json.dumps(STORED_HEADER).encode())
    assert (model.click_variance, model.satisfaction_variance, model.content_prior_scale) == (0.1, 0.2, 2)
    assert (model.rank, model.feeds_without_satisfaction) == (1, [7])
    assert json.loads(model.encode_header()) == STORED_HEADER | {
        "feed": 0,
        "feed_effects": {},
        "embedding_size": 0,
        "visits": model.visits.to_json(),
    }


@pytest.mark.parametrize(("feed", "expected"), [(7, 200), (8, 100)])
def test_feed_onset_overrides_default_onset(feed, expected):
    model = ModelArtifact.from_header(json.dumps(STORED_HEADER).encode())
    assert model.for_feed(feed).satisfaction_onset == expected
