"""Decodes events that are given as dicts."""

import json

from tests.support.events import encode_events, make_impression
from unbait.stream.events.decoder import InvalidEventError, decode_event, decode_events


def decode_document(event):
    return decode_event(json.dumps(event).encode())


def decode_both_ways(event):
    """Decode `event` alone. Asserts that a batch gives the same result, and keeps the adjacent records."""
    records = encode_events([make_impression("before"), event, make_impression("after")])
    batch, reasons = decode_events(records)
    assert (batch[0].item, batch[-1].item) == ("before", "after")
    try:
        single = decode_event(records[1])
    except InvalidEventError as error:
        assert reasons == {1: str(error)}
        raise
    assert (batch[1], reasons) == (single, {})
    return single
