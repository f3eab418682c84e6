from dataclasses import replace

import numpy as np
import pytest

from unbait.evaluation.simulation.event_emitter import EventEmitter
from unbait.evaluation.simulation.sites.magazine import MagazineConfig, build_dwell_tracking
from unbait.evaluation.simulation.sites.worlds import WorldConfig, build_world
from unbait.evaluation.simulation.tracking import TrackingConfig
from unbait.evaluation.simulation.visits import Slates, VisitBatch, VisitResponses

SITE = build_world(WorldConfig(items=4, live=3, slots=3, users=2), seed=0)
BATCH = VisitBatch(0, timestamps=np.array([1000.0]), users=np.array([1]), active_items=np.arange(3))
SLATES = Slates(np.array([[2, 0, 1]]))
RESPONSES = VisitResponses(
    clicked=np.array([[True, True, False]]), satisfied=np.array([[True, False, False]])
)


def test_catalog_changes_publish_new_items_and_hide_removed_ones():
    emitter = EventEmitter(SITE)
    assert [event.item for event in emitter.emit_catalog_changes(BATCH)] == ["item0", "item1", "item2"]
    assert emitter.emit_catalog_changes(BATCH) == []
    changes = emitter.emit_catalog_changes(BATCH._replace(active_items=np.arange(1, 4)))
    assert {event.item: event.fields for event in changes} == {
        "item0": {"hidden": True},
        "item3": SITE.catalog.fields[3],
    }


@pytest.mark.parametrize(("is_anonymous", "expected_user"), [(False, "user1"), (True, None)])
def test_interactions_reference_their_ranking_and_user(is_anonymous, expected_user):
    emitter = EventEmitter(SITE)
    ranking, *clicks = emitter.emit_visits(BATCH._replace(is_anonymous=is_anonymous), SLATES, RESPONSES)
    interactions = clicks + emitter.emit_due_signals(np.inf)
    assert [entry.id for entry in ranking.items] == ["item2", "item0", "item1"]
    assert [(event.type, event.item) for event in interactions] == [
        ("click", "item2"),
        ("click", "item0"),
        ("like", "item2"),
    ]
    assert ranking.user == expected_user
    assert {(event.ranking, event.user) for event in interactions} == {(ranking.id, expected_user)}


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_signal_is_withheld_until_its_delay_elapses(has_timestamps):
    emitter = EventEmitter(replace(SITE, tracking=build_dwell_tracking(MagazineConfig(), has_timestamps)))
    emitter.emit_visits(BATCH, SLATES, RESPONSES)
    assert emitter.emit_due_signals(1010) == []
    for due_time, item_id, seconds in ((1011, "item0", 8), (1093, "item2", 90)):
        (dwell,) = emitter.emit_due_signals(due_time)
        assert (dwell.item, dwell.seconds) == (item_id, seconds)
        assert dwell.timestamp == (due_time if has_timestamps else None)


def test_clicks_only_site_emits_no_signal():
    emitter = EventEmitter(replace(SITE, tracking=TrackingConfig(sample_signal=None)))
    assert len(emitter.emit_visits(BATCH, SLATES, RESPONSES)) == 3
    assert emitter.emit_due_signals(np.inf) == []
