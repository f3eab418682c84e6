from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.event_emitter import EventEmitter
from unbait.evaluation.simulation.exposure_log import ExposureLog
from unbait.evaluation.simulation.policies.age_discount import TUNED_SETTINGS, AgeDiscountPolicy
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world
from unbait.evaluation.simulation.visits import NO_ITEM, START_TIME, Slates, VisitResponses
from unbait.stream.events.schema import InteractionEvent, ItemEvent, RankingEvent

CONFIG = replace(WORLDS["news"], exposures=30_000, items=200, live=200, hours=48)
SITE = build_world(CONFIG, seed=0)
BATCHES = list(SITE.generate_batches())


@pytest.fixture(scope="module")
def events():
    emitter, events = EventEmitter(SITE), []
    for batch in BATCHES:
        slates = Slates(np.tile(batch.active_items[-SITE.slot_count :], (len(batch.users), 1)))
        responses = SITE.sample_responses(batch, SITE.compute_slate_probabilities(batch, slates))
        events += emitter.emit_preceding_events(batch) + emitter.emit_visits(batch, slates, responses)
    return events


def compute_appeal(batch, items):
    return -np.log1p(-SITE.visitor_model.compute_probabilities(batch, items).click)


def test_stories_age_at_different_speeds_and_evergreen_ones_do_not():
    model, items = SITE.visitor_model, range(CONFIG.items)
    initial, later = (
        np.array([model.compute_age_factors(model.published_times[item] + age, item) for item in items])
        for age in (0, CONFIG.ageing_hours * 3600)
    )
    assert model.is_evergreen.any()
    assert np.array_equal(later == initial, model.is_evergreen)
    lower, median, upper = np.quantile(later[~model.is_evergreen], [0.1, 0.5, 0.9])
    assert median == pytest.approx(0.5, abs=0.1)
    assert upper - lower > 0.2


def test_old_items_keep_their_appeal_in_shop():
    model = build_world(WORLDS["shop"], seed=0).visitor_model
    assert model.compute_age_factors(START_TIME, np.arange(10)) == pytest.approx(0.8, abs=0.01)


def test_batches_are_in_time_order_and_list_only_published_items():
    times = [batch.timestamps[0] for batch in BATCHES]
    assert times == sorted(times)
    for batch in BATCHES:
        ages = batch.timestamps[0] - SITE.catalog.published_times
        assert ages[batch.active_items].min() >= 0
        # Items are added between cohorts of sessions, which last minutes.
        assert np.delete(ages, batch.active_items).max(initial=0) < 600


def test_traffic_peaks_in_afternoon():
    hours = np.concatenate([batch.timestamps for batch in BATCHES]) / 3600 % 24
    assert (np.abs(hours - 15) < 6).mean() > 0.65


def test_session_keeps_one_user_and_device_over_its_pages(events):
    pages = defaultdict(list)
    for event in events:
        if isinstance(event, RankingEvent):
            pages[event.session].append((event.user, event.context["device"]))
    assert np.mean([len(visitors) for visitors in pages.values()]) == pytest.approx(CONFIG.pages, abs=0.1)
    assert {len(set(visitors)) for visitors in pages.values()} == {1}
    users, devices = zip(*(visitors[0] for visitors in pages.values()), strict=True)
    assert users.count(None) / len(pages) == pytest.approx(CONFIG.anonymous, abs=0.05)
    assert devices.count("phone") / len(pages) == pytest.approx(CONFIG.phones, abs=0.05)


def test_last_position_is_examined_less_on_phone():
    is_phone = np.array([visitor.context["device"] == "phone" for visitor in SITE.get_visitors(BATCHES[0])])
    examination = SITE.get_examination(BATCHES[0])[:, -1]
    assert 2 * examination[is_phone].max() < examination[~is_phone].min()


def test_search_visit_starts_with_one_click_without_ranking(events):
    listed_sessions, landings = set(), Counter()
    for event in events:
        if isinstance(event, RankingEvent):
            listed_sessions.add(event.session)
        elif isinstance(event, InteractionEvent) and event.type == "click" and event.ranking is None:
            assert event.session not in listed_sessions
            landings[event.session] += 1
    assert set(landings.values()) == {1}
    assert len(landings) / len(listed_sessions) == pytest.approx(CONFIG.search, abs=0.05)


def test_correction_restores_one_character_of_title(events):
    titles = defaultdict(list)
    for event in events:
        if isinstance(event, ItemEvent):
            titles[event.item].append(event.fields["title"])
    corrected = [versions for versions in titles.values() if len(versions) > 1]
    assert len(corrected) / len(titles) == pytest.approx(CONFIG.corrections, abs=0.06)
    assert {len(title) - len(typo) for typo, title in corrected} == {1}


def test_skips_and_clicks_lower_appeal_only_for_that_visitor():
    sessions = BATCHES[0].sessions
    batch = BATCHES[0]._replace(
        sessions=sessions._replace(landing_items=np.full(len(sessions.indexes), NO_ITEM))
    )
    visit, items = np.flatnonzero(~sessions.is_signed_in)[0], np.arange(3)
    slates = Slates(np.full((len(batch.users), SITE.slot_count), NO_ITEM))
    slates.items[visit, :2] = items[:2]
    clicked = slates.items == 1
    log = ExposureLog(SITE)
    log.add_responses(batch, slates, VisitResponses(clicked, clicked))
    ratios = compute_appeal(batch._replace(history=log.begin_batch(batch)), items) / compute_appeal(
        batch, items
    )
    assert ratios[visit] == pytest.approx([1 - CONFIG.fatigue, CONFIG.reread, 1])
    assert np.delete(ratios, visit, axis=0) == pytest.approx(1)


def test_history_outlasts_session_only_for_signed_in_user():
    batch, log = BATCHES[0], ExposureLog(SITE)
    slates = Slates(np.tile(np.arange(SITE.slot_count), (len(batch.users), 1)))
    clicked = np.zeros(slates.items.shape, bool)
    log.add_responses(batch, slates, VisitResponses(clicked, clicked))
    later_sessions = batch.sessions._replace(indexes=batch.sessions.indexes + len(batch.users))
    history = log.begin_batch(batch._replace(sessions=later_sessions))
    assert np.array_equal(history.skips.any(axis=1), batch.sessions.is_signed_in)


def test_seeded_episode_is_stable():
    """The published results name their seeds, so a seed must keep its site, traffic and responses."""
    metrics = run_episode(AgeDiscountPolicy(SITE, TUNED_SETTINGS["news"]))
    assert metrics == pytest.approx((0.3132789265514014, 0.6376060338839411, 0.1281769793745842))
