"""The `headlines` field of an `item` event."""

import pytest

from tests.support.events import encode_events, make_item
from unbait.stream.events.decoder import InvalidEventError, decode_event


@pytest.mark.parametrize(
    ("headlines", "expected"), [([" x ", "y", "x", ""], ["x", "y"]), ("x", ["x"]), ([" "], None), ([], None)]
)
def test_headlines_are_stripped_and_deduplicated(headlines, expected):
    [record] = encode_events([make_item("a", headlines=headlines)])
    assert decode_event(record).get_fields() == {"headlines": expected}


@pytest.mark.parametrize("headlines", [[1, 2], ["x" * 501], [f"h{number}" for number in range(33)]])
def test_invalid_headlines_are_rejected(headlines):
    [record] = encode_events([make_item("a", headlines=headlines)])
    with pytest.raises(InvalidEventError, match="`headlines`"):
        decode_event(record)
