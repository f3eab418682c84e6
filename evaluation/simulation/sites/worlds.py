"""The worlds of `unbait simulate`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from unbait.evaluation.simulation.catalog import SimulatedCatalog
from unbait.evaluation.simulation.site import SimulatedSite
from unbait.evaluation.simulation.tracking import TrackingConfig, sample_like
from unbait.evaluation.simulation.visits import START_TIME, VisitBatch
from unbait.scoring.arrays import Floats

from .session_world import build_session_world
from .world_config import SessionWorldConfig, WorldConfig
from .world_model import WorldVisitorModel, generate_fields

VISITS_PER_BATCH = 50

WORLDS = {
    "bait": WorldConfig(),
    "much-bait": WorldConfig(bait=0.5, pull=6, appeal=0.08),
    "little-bait": WorldConfig(bait=0.1, pull=3),
    "steep-positions": WorldConfig(position_bias=1.2, slots=8, topics=12),
    "low-traffic": WorldConfig(exposures=40_000, items=200, live=60, users=120, slots=6, hours=500),
    "drift": WorldConfig(drift=0.4, hours=200),
    "no-taste": WorldConfig(taste=0, users=3_000),
    "blind": WorldConfig(hints="none"),
    "clicks-only": WorldConfig(satisfaction=False),
    "clicks-only-numbers": WorldConfig(satisfaction=False, hints="numbers", topics=6, hours=1),
    "clicks-only-no-taste": WorldConfig(satisfaction=False, taste=0, users=3_000),
    "clicks-only-tabloid": WorldConfig(satisfaction=False, tabloid=0.8, hints="headlines"),
    "no-bait": WorldConfig(bait=0),
    "no-bait-clicks-only": WorldConfig(bait=0, satisfaction=False),
    "nothing-to-learn": WorldConfig(bait=0, taste=0, hints="none", users=3_000, position_bias=0.3),
    "news": SessionWorldConfig(),
    "shop": SessionWorldConfig(
        items=400,
        live=400,
        topics=12,
        hours=336,
        bait=0.15,
        pull=2.5,
        appeal=0.05,
        spread=0.6,
        archive=0.85,
        archive_hours=8_760,
        ageing_hours=168,
        residual=0.8,
        evergreen=0,
        pages=4,
        anonymous=0.6,
        intent=0.5,
        fatigue=0.2,
        reread=0.5,
        corrections=0.05,
    ),
}


def build_world(config: WorldConfig, seed: int, visits_per_batch: int = VISITS_PER_BATCH) -> SimulatedSite:
    """Sample the site that `config` and `seed` define. Policies learn every `visits_per_batch` visits."""
    if isinstance(config, SessionWorldConfig):
        return build_session_world(config, seed, visits_per_batch)
    rng = np.random.default_rng([seed, 0])
    model = WorldVisitorModel(config, rng)
    user_activity = rng.lognormal(0, 0.7, config.users)
    fields = [generate_fields(model, item, config.hints, rng) for item in range(config.items)]
    item_ids = [f"item{item}" for item in range(config.items)]
    return SimulatedSite(
        seed=seed,
        catalog=SimulatedCatalog(item_ids, fields, model.is_bait[:, None]),
        user_ids=[f"user{user}" for user in range(config.users)],
        visitor_model=model,
        generate_batches=partial(_generate_batches, config, seed, user_activity, visits_per_batch),
        examination=np.arange(1, config.slots + 1, dtype=float) ** -config.position_bias,
        tracking=TrackingConfig(sample_like if config.satisfaction else None),
        has_drift=config.drift > 0,
    )


def _generate_batches(
    config: WorldConfig, seed: int, user_activity: Floats, visits_per_batch: int
) -> Iterator[VisitBatch]:
    """Yield evenly spaced visits, while the window of active items slides over the catalogue."""
    rng = np.random.default_rng([seed, 1])
    visit_count = -(-config.exposures // config.slots)
    users = rng.choice(config.users, visit_count, p=user_activity / user_activity.sum())
    timestamps = START_TIME + np.arange(visit_count) * config.hours * 3600 / visit_count
    for number, start in enumerate(range(0, visit_count, visits_per_batch)):
        oldest_item = int((config.items - config.live + 1) * start / visit_count)
        visits = slice(start, start + visits_per_batch)
        yield VisitBatch(number, timestamps[visits], users[visits], oldest_item + np.arange(config.live))
