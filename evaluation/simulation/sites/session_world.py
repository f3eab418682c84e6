"""Builds a world with sessions: its catalogue, its layouts and its traffic."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from unbait.evaluation.simulation.catalog import SimulatedCatalog, TitleCorrection
from unbait.evaluation.simulation.site import Layout, SimulatedSite
from unbait.evaluation.simulation.tracking import TrackingConfig, sample_like
from unbait.evaluation.simulation.visits import NO_ITEM, START_TIME, Sessions, VisitBatch
from unbait.scoring.arrays import Ints

from .session_model import SessionVisitorModel, compute_daily_quantiles
from .world_config import SessionWorldConfig
from .world_model import generate_fields

_POSITION_BIAS_SCALES = {"desktop": 0.6, "phone": 1.3}
"""Each device's exponent of the position curve, relative to `position_bias`."""
_PAGE_INTERVAL_SECONDS = 90.0
_MEAN_CORRECTION_DELAY_SECONDS = 7200.0


def build_session_world(config: SessionWorldConfig, seed: int, sessions_per_cohort: int) -> SimulatedSite:
    """Sample the site that `config` and `seed` define. `sessions_per_cohort` sessions start at a time."""
    rng = np.random.default_rng([seed, 0])
    model = SessionVisitorModel(config, rng)
    positions = np.arange(1, config.slots + 1, dtype=float)
    desktop, phone = (
        Layout({"device": device}, positions ** -(scale * config.position_bias))
        for device, scale in _POSITION_BIAS_SCALES.items()
    )
    return SimulatedSite(
        seed=seed,
        catalog=_generate_catalog(config, model, rng),
        user_ids=[f"user{user}" for user in range(config.users)],
        visitor_model=model,
        generate_batches=partial(_generate_batches, config, model, seed, sessions_per_cohort),
        examination=config.phones * phone.examination + (1 - config.phones) * desktop.examination,
        tracking=TrackingConfig(sample_like if config.satisfaction else None),
        layouts=(desktop, phone),
    )


def _generate_catalog(
    config: SessionWorldConfig, model: SessionVisitorModel, rng: np.random.Generator
) -> SimulatedCatalog:
    fields, corrections = [], {}
    for item, published_time in enumerate(model.published_times.tolist()):
        fields.append(generate_fields(model, item, config.hints, rng) | {"published": published_time})
        if rng.random() < config.corrections:
            title = str(fields[item]["title"])
            typo_index = rng.integers(len(title))
            fields[item]["title"] = title[:typo_index] + title[typo_index + 1 :]
            delay = rng.exponential(_MEAN_CORRECTION_DELAY_SECONDS)
            corrections[item] = TitleCorrection(published_time + delay, title)
    item_ids = [f"item{item}" for item in range(config.items)]
    return SimulatedCatalog(item_ids, fields, model.is_bait[:, None], model.published_times, corrections)


def _generate_batches(
    config: SessionWorldConfig, model: SessionVisitorModel, seed: int, sessions_per_cohort: int
) -> Iterator[VisitBatch]:
    """Yield one batch for each page of each cohort of sessions. The cohorts follow the daily cycle."""
    rng, batch_numbers = np.random.default_rng([seed, 1]), count()
    session_count = len(model.session_users)
    page_counts = 1 + rng.binomial(2 * (config.pages - 1), 0.5, session_count)
    layouts = (rng.random(session_count) < config.phones).astype(int)
    bounds = np.append(np.arange(0, session_count, sessions_per_cohort), session_count)
    times = compute_daily_quantiles(START_TIME, START_TIME + config.hours * 3600, bounds / session_count)
    for cohort, start_time in enumerate(times[:-1].tolist()):
        indexes = np.arange(bounds[cohort], bounds[cohort + 1])
        published_count = int(np.searchsorted(model.published_times, start_time, side="right"))
        active_items = np.arange(max(published_count - config.live, 0), published_count)
        landing_items = _sample_landing_items(config, model, indexes, active_items, start_time, rng)
        is_satisfied = rng.random(len(indexes)) < model.quality[landing_items]
        sessions = Sessions(
            indexes, model.is_signed_in[indexes], layouts[indexes], landing_items, is_satisfied
        )
        max_page_count = page_counts[indexes].max()
        page_interval = min(_PAGE_INTERVAL_SECONDS, (times[cohort + 1] - start_time) / max_page_count)
        for page in range(max_page_count):
            is_open = page_counts[indexes] > page
            yield VisitBatch(
                number=next(batch_numbers),
                timestamps=np.full(is_open.sum(), start_time + page * page_interval),
                users=model.session_users[indexes[is_open]],
                active_items=active_items,
                sessions=sessions.select_visits(is_open),
            )
            sessions = sessions._replace(landing_items=np.full(len(indexes), NO_ITEM))


def _sample_landing_items(
    config: SessionWorldConfig,
    model: SessionVisitorModel,
    sessions: Ints,
    items: Ints,
    now: float,
    rng: np.random.Generator,
) -> Ints:
    """Sample one of `items`, in the session's topic, for the share `config.search` of `sessions`.

    A search engine favours new items less than a front page's visitors do, and ignores their pull.
    """
    is_in_topic = model.topic[items] == model.session_topics[sessions, None]
    weights = is_in_topic * np.sqrt(model.compute_age_factors(now, items))
    choices = (weights / rng.exponential(size=weights.shape)).argmax(axis=1)
    landing_items: Ints = np.where(rng.random(len(sessions)) < config.search, items[choices], NO_ITEM)
    return landing_items
