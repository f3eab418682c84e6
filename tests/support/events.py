"""Sample events, and a reference recount that shares no code with the product."""

import json
import random
from collections import Counter, defaultdict


def make_item(id, timestamp=None, **fields):
    return {"event": "item", "item": id, "timestamp": timestamp, "fields": fields}


def make_ranking(id, items, **parts):
    return {"event": "ranking", "id": id, "items": items, **parts}


def make_impression(item, **parts):
    return {"event": "impression", "item": item, **parts}


def make_interaction(item, type="click", **parts):
    return {"event": "interaction", "item": item, "type": type, **parts}


def make_counts(item, exposures, clicks, **parts):
    return {"event": "counts", "item": item, "exposures": exposures, "clicks": clicks, **parts}


def encode_events(events):
    return [json.dumps(event).encode() for event in events]


def generate_events(visits, seed=0, items=50, users=20):
    """`visits` rankings with clicks, likes and dislikes. A tenth are duplicated, and a few have no id."""
    rng, events = random.Random(seed), []
    for visit in range(visits):
        id, user = f"r{seed}-{visit}", f"u{rng.randrange(users)}"
        item_ids = [f"i{number}" for number in rng.sample(range(items), 5)]
        events.append(make_ranking(id, item_ids, user=user))
        for item_id in item_ids:
            if rng.random() < 0.1 + 0.4 * (int(item_id[1:]) % 4 == int(user[1:]) % 4):
                types = ["click"] + ["like"] * (rng.random() < 0.5) + ["dislike"] * (rng.random() < 0.1)
                events += [
                    make_interaction(item_id, type, id=f"{id}{item_id}{type}", user=user, ranking=id)
                    for type in types
                ]
        if rng.random() < 0.2:
            events.append(make_impression(item_ids[0]))
    return events + rng.sample(events, len(events) // 10)


def recount_events(events):
    """The counting rules of docs/events.md: {(feed, item): (exposures, clicks, satisfied)}."""
    seen_ids, seen_views, totals = set(), set(), defaultdict(Counter)
    satisfied, cancelled = set(), set()
    for index, event in enumerate(events):
        kind, type, feed = event["event"], event.get("type"), event.get("feed") or "default"
        kind = "impression" if type == "impression" else kind
        scope = None if kind == "ranking" else (event.get("item"), type if kind == "interaction" else None)
        if kind in ("item", "user") or (event.get("id") and (feed, kind, event["id"], scope) in seen_ids):
            continue
        seen_ids.add((feed, kind, event.get("id"), scope))
        visitor = event.get("user") or event.get("session")
        ranking_id = event.get("id" if kind == "ranking" else "ranking") or index
        item_ids = [
            str(entry["id"] if isinstance(entry, dict) else entry)
            for entry in event.get("items", [event.get("item")])
        ]
        for item_id in item_ids:
            subject = feed, item_id, event.get("ranking") or ("user", visitor or index)
            if kind == "counts":
                totals[feed, item_id].update({total: event.get(total) or 0 for total in _TOTAL_NAMES})
            elif kind != "interaction" or type == "click":
                total = "clicks" if kind == "interaction" else "exposures"
                totals[feed, item_id][total] += (feed, item_id, ranking_id, total) not in seen_views
                seen_views.add((feed, item_id, ranking_id, total))
            elif type in _SATISFACTION_TYPES or (type == "dwell" and (event.get("seconds") or 0) >= 30):
                satisfied.add(subject)
            elif type in ("dislike", "hide"):
                cancelled.add(subject)
    for feed, item_id, _ in satisfied - cancelled:
        totals[feed, item_id]["satisfied"] += 1
    return {
        key: tuple(count[total] for total in _TOTAL_NAMES) for key, count in totals.items() if count.total()
    }


def recount_totals(events):
    return dict(zip(_TOTAL_NAMES, map(sum, zip(*recount_events(events).values(), strict=True)), strict=True))


_TOTAL_NAMES = ("exposures", "clicks", "satisfied")
_SATISFACTION_TYPES = ("like", "save", "share", "purchase", "complete")
