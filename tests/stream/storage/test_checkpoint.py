"""The stored formats of the checkpoint."""

import json

import msgspec
import pytest

from unbait.stream.storage import keys
from unbait.stream.storage.checkpoint import IncompatibleStateError, decode_checkpoint

FORMAT_1 = {
    "format": 1,
    "offsets": {"embedded": 1},
    "heads": {"seen": "2-3"},
    "events": {"counted": 4, "duplicate": 5, "rejected": 6, "missed": 7},
    "totals": {"exposures": 8, "clicks": 9, "satisfied": 10},
    "feeds": ["default", "home"],
    "facts": 11,
    "first_page": 12,
    "edits": 13,
    "rescored": 14,
    "erasures": 15,
    "retitles": 16,
    "tests_headlines": True,
    "model": 17,
    "trainings_wanted": 18,
    "trainings_started": 19,
    "last_training": [20.5, 21],
    "trainings": {"promoted": 22},
    "holdout": [0.25, 23],
}
FORMAT_2 = {
    "format": 2,
    "journal_heads": {"seen": "2-3"},
    "log": {"offsets": {"embedded": 1}, "last_records": {}, "truncated_count": 0},
    "events": {"counted": 4, "duplicate": 5, "rejected": 6, "missed": 7},
    "totals": {"exposures": 8, "clicks": 9, "satisfied": 10},
    "feeds": {"names": ["default", "home"], "deletion_count": 0, "generations": {}},
    "history": {"fact_count": 11, "first_page": 12},
    "profiles": {
        "edit_count": 13,
        "erasure_count": 15,
        "headline_change_count": 16,
        "has_headline_events": True,
    },
    "training": {
        "requested_count": 18,
        "started_count": 19,
        "last_start": [20.5, 21],
        "outcome_counts": {"promoted": 22},
    },
    "served_model": {"version": 17, "encoded_edit_count": 14},
    "settings": {"holdout": [0.25, 23], "kafka_intake": None},
}


@pytest.mark.parametrize("document", [FORMAT_1, FORMAT_2], ids=["format_1", "format_2"])
def test_every_field_survives_decoding(document):
    checkpoint = decode_checkpoint(json.dumps(document).encode())
    encoded = json.loads(msgspec.json.encode(checkpoint))
    for name, part in FORMAT_2.items():  # A part may also have fields that format 1 lacks.
        assert encoded[name] == (encoded[name] | part if isinstance(part, dict) else part)


def test_first_commit_stores_top_level_format_that_earlier_releases_refuse(store):
    store.redis.set(key := store.make_key(keys.CHECKPOINT), json.dumps(FORMAT_1))
    store.run_transaction(lambda transaction: None)
    assert json.loads(store.redis.get(key))["format"] == 2


def test_later_format_is_refused(store):
    store.redis.set(store.make_key(keys.CHECKPOINT), json.dumps({"format": 99}))
    with pytest.raises(IncompatibleStateError, match="format 99"):
        store.read_checkpoint()
