from dataclasses import replace

import numpy as np
import pytest

from unbait.models.recommender.click_rates import ClickRatePredictor
from unbait.models.recommender.state import FittedState


def test_click_rate_does_not_depend_on_the_causal_effect(model, tmp_path):
    model.save(tmp_path / "model")
    state = FittedState.read_file(tmp_path / "model", "cpu")
    items = np.arange(len(state.counters))
    total, natural = (
        ClickRatePredictor(replace(state, model=replace(state.model, effect=effect))).compute_rates(
            np.zeros_like(items), items
        )
        for effect in ("total", "natural")
    )
    assert natural == pytest.approx(total)
