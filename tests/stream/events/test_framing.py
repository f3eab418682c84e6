"""Splitting a request body or a file into records."""

import io
import json

import pytest

from tests.support.events import (
    make_counts,
    make_impression,
    make_ranking,
)
from unbait.stream.events.framing import split_records, wrap_text_stream

EVENTS = [make_impression('标题 "]},'), make_ranking("r", [{"id": "a"}]), make_counts("b", 2, 1)]
LINES = "\n".join(json.dumps(event, ensure_ascii=False) for event in EVENTS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "body",
    [
        LINES,
        "\r\n" + LINES.replace("\n", "\r\n\r\n") + "\r\n",
        LINES.replace("\n", "\r"),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    ],
)
def test_every_framing_gives_the_same_records(body, encoding):
    assert list(map(json.loads, split_records(wrap_text_stream(io.BytesIO(body.encode(encoding)))))) == EVENTS


@pytest.mark.parametrize(
    ("body", "expected_validity"),
    [
        ('{"event":\nVALID\nVALID', [False, True, True]),
        ('VALID\n{"event":"imp\nVALID', [True, False, True]),
        ("[1,2]\nVALID", [False, True]),
        ("[" * 5000 + "\nVALID", [False, True]),
        ('[VALID,{"event":"counts","item":"a","clicks":NaN},VALID]', [True, False, True]),
        ('[VALID,5,"x",{"clicks":NaN},null,VALID]', [True, False, False, False, False, True]),
        ("[VALID," + "[" * 5000 + "]" * 5000 + ",VALID]", [True, False, True]),
        ('[\nVALID,\n{"event":"imp', [True, False]),
        ("[]", []),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_malformed_record_does_not_affect_adjacent_records(body, expected_validity):
    valid_record = json.dumps(make_impression("a"))
    assert [
        record == valid_record.encode()
        for record in split_records(io.StringIO(body.replace("VALID", valid_record)))
    ] == expected_validity


@pytest.mark.parametrize(
    "body",
    [
        "AAA\nAA\nA",
        "A A A\nA,A,\nA",
        "A\nAAAAA",
        "A,\nA,\nA,\nA,\nA,\nA",
        "[A,A,A]\n[A,A]\nA",
        "[A,A,A][A,A,A]",
        "A\nPP\nAPA",
        "\x1eA\n\x1eAAAAA",
    ],
)
def test_concatenated_objects_are_separate_records(body):
    event = make_ranking("r", [{"id": "}{"}, {"id": "b"}])
    text = body.replace("A", json.dumps(event)).replace("P", json.dumps(event, indent=1))
    assert list(map(json.loads, split_records(io.StringIO(text)))) == [event] * 6


def test_truncated_object_does_not_affect_concatenated_objects():
    valid_record = json.dumps(make_impression("a"))
    records = split_records(
        io.StringIO(f'{valid_record}{valid_record}{{"event":"imp\n{valid_record}{valid_record}')
    )
    assert [record == valid_record.encode() for record in records] == [True, True, False, True, True]
