"""The streams that the benchmarks send. Each is a list of events, the same on every run."""

import gzip
import json
import os
import uuid
from pathlib import Path

import numpy as np

from benchmarks.quality.public import read_public_table

START_MS = 1_767_225_600_000
LIST_SIZE = 10


def _sample_items(rng, items, skewed, shape):
    """Item indexes below `items`: Zipf-distributed with exponent 1 if `skewed`, else uniform."""
    return (items ** rng.random(shape)).astype(int) - 1 if skewed else rng.integers(0, items, shape)


def _make_id(rng):
    return str(uuid.UUID(bytes=rng.bytes(16)))


def _generate_responses(rng, exposure_fields):
    """A click on one exposure in ten, and a like after one click in three."""
    uniform_draw = rng.random()
    types = ["click"] * (uniform_draw < 0.1) + ["like"] * (uniform_draw < 0.033)
    return [{"event": "interaction", "id": _make_id(rng), "type": type, **exposure_fields} for type in types]


def _insert_duplicates(rng, events, event_count):
    """One event in a hundred repeats the one before it, as a producer's retry would."""
    for index in rng.integers(1, event_count, event_count // 100).tolist():
        events[index] = events[index - 1]
    return events[:event_count]


def generate_flat_events(event_count, items, skewed):
    """Impressions and interactions of 100,000 users, a thousand a second."""
    rng, events = np.random.default_rng(0), []
    for index, item in enumerate(_sample_items(rng, items, skewed, event_count).tolist()):
        exposure_fields = {
            "timestamp": START_MS + index,
            "user": f"u{rng.integers(100_000)}",
            "item": f"item-{item}",
        }
        events += [
            {"event": "impression", "id": _make_id(rng), "position": 1 + index % LIST_SIZE, **exposure_fields}
        ]
        events += _generate_responses(rng, exposure_fields)
        if len(events) >= event_count:
            break
    return _insert_duplicates(rng, events, event_count)


def generate_ranking_events(event_count, items, skewed):
    """Rankings of ten items, and interactions that name them."""
    rng, events = np.random.default_rng(0), []
    while len(events) < event_count:
        item_ids = list(dict.fromkeys(f"item-{n}" for n in _sample_items(rng, items, skewed, 3 * LIST_SIZE)))[
            :LIST_SIZE
        ]
        id, common = _make_id(rng), {"timestamp": START_MS + len(events), "user": f"u{rng.integers(100_000)}"}
        events.append({"event": "ranking", "id": id, "items": [{"id": name} for name in item_ids], **common})
        for name in item_ids:
            events += _generate_responses(rng, {"ranking": id, "item": name, **common})
    return _insert_duplicates(rng, events, event_count)


def load_ranklens_events(event_count):
    """RankLens's rankings and clicks (Metarank's authors, CC BY-SA 4.0), repeated under new ids."""
    with gzip.open(Path(os.environ["UNBAIT_TEST_DATA"], "ranklens/events.jsonl.gz")) as file:
        source_events = [
            event for event in map(json.loads, file) if event["event"] in ("ranking", "interaction")
        ]
    return [
        event | {name: f"{event[name]}-{repetition}" for name in ("id", "ranking", "user") if name in event}
        for repetition in range(event_count // len(source_events) + 1)
        for event in source_events
    ][:event_count]


def load_kuairand_events(event_count):
    """KuaiRand-Pure's impressions, clicks and likes (Gao et al., CC BY-SA 4.0), repeated under new ids."""
    rows, events = read_public_table("kuairand/log.csv.gz"), []
    while len(events) < event_count:
        for row in rows:
            id = f"r{len(events)}"
            exposure_fields = {
                "timestamp": int(row["time_ms"]),
                "user": row["user_id"],
                "item": row["video_id"],
                "ranking": id,
            }
            events.append({"event": "impression", "id": id, **exposure_fields})
            events += [
                {"event": "interaction", "id": f"{id}-{type}", "type": type, **exposure_fields}
                for type in ("click", "like")
                if row[f"is_{type}"] == "1"
            ]
    return events[:event_count]


STREAMS = {
    "flat, 1,000 items, even": lambda event_count: generate_flat_events(event_count, 1000, False),
    "flat, 100,000 items, skewed": lambda event_count: generate_flat_events(event_count, 100_000, True),
    "flat, 1,000,000 items, even": lambda event_count: generate_flat_events(event_count, 1_000_000, False),
    "lists, 10,000 items, skewed": lambda event_count: generate_ranking_events(
        event_count // 2, 10_000, True
    ),
}
if os.environ.get("UNBAIT_TEST_DATA"):
    STREAMS |= {
        "RankLens": lambda event_count: load_ranklens_events(event_count // 2),
        "KuaiRand": load_kuairand_events,
    }
