"""Parsing `timestamp` and `expires`."""

from datetime import UTC, datetime

import pytest

from tests.support.decoding import decode_both_ways, decode_document
from tests.support.events import make_impression, make_item
from unbait.stream.events.decoder import InvalidEventError

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "timestamp",
    [
        1767225600,
        1767225600000,
        "1767225600000",
        1767225600000000,
        1767225600000000000,
        1767225600.25,
        "2026-01-01T01:00:00+01:00",
        "2026-01-01T00:00:00.250Z",
        "2026-01-01 00:00:00 UTC",
        "2026/01/01 00:00",
        "2026-01-01",
    ],
)
def test_every_timestamp_format_gives_the_same_instant(timestamp):
    assert int(decode_document(make_impression("a", timestamp=timestamp)).timestamp) == 1767225600


def test_eight_digit_date_is_rejected_as_ambiguous():
    with pytest.raises(InvalidEventError, match="2026-01-31"):
        decode_document(make_impression("a", timestamp="20260131"))


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-06-01T14:00:00+02:00[Europe/Paris]",
        "2026-06-01T14:00+02:00[Europe/Paris]",
        "2026-06-01T12:00:00.000000000Z[UTC]",
        "2026-06-01T14:00:00[Europe/Paris]",
        "2026-06-01 08:00:00 America/New_York",
        "2026-06-01 14:00:00 CEST",
        "2026-06-01 17:30:00 +0530 IST",
        "Mon, 01 Jun 2026 12:00:00 GMT",
        "Mon Jun 01 2026 14:00:00 GMT+0200 (Central European Summer Time)",
        "01/Jun/2026:05:00:00 -0700",
        "June 1, 2026 12:00 PM",
        "1.6.2026 12:00",
    ],
)
def test_zone_names_and_month_names_are_parsed(timestamp):
    assert decode_both_ways(make_impression("a", timestamp=timestamp)).timestamp == NOON


@pytest.mark.parametrize(
    "timestamp",
    [0, -1, -62135596800000, 25_000_000, "1969-12-31T19:00:00-05:00", "0001-01-01T00:00:00Z", "0000-00-00"],
)
def test_unset_clock_is_accepted(timestamp):
    assert 0 <= decode_both_ways(make_impression("a", timestamp=timestamp)).timestamp < 631_152_000


@pytest.mark.parametrize("expires", [20916, "20916", 46485.5, 30, 86_400, 0, -1, "0001-01-01T00:00:00Z"])
def test_expiry_before_1990_is_rejected_as_ambiguous(expires):
    with pytest.raises(InvalidEventError, match=f"{expires}.* is ambiguous"):
        decode_both_ways(make_item("a", expires=expires))
