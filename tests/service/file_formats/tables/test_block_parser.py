"""The column-wise parser gives exactly the events and errors of the row parser."""

import io
import json

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from unbait.service.errors import UserError
from unbait.service.file_formats.event_files import read_file_events, read_records, read_totals
from unbait.service.file_formats.tables import block_parser, reader, row_parser

IDS = [
    "a",
    "b",
    "é",
    " a",
    "a\x1f",
    "101.0",
    "1e+05",
    "1.58E+17",
    "Total",
    "sum: x",
    "NULL",
    "NA",
    "-",
    "",
    "item",
    "x^",
    "\ufeffa",
    '"a,b"',
    '"a""b"',
    ' "a"',
    'a"b',
    '"a\nb,1,1\nc"',
    "x" * 2049,
]
COUNTS = [
    "0",
    "7",
    "007",
    "500",
    "",
    " 7",
    "7.0",
    '"1,234"',
    "1.234",
    "-1",
    "+1",
    "٣",
    "NULL",
    "NA",
    "x",
    "9" * 13,
]
CELLS = {
    **dict.fromkeys(("item", "user", "feed", "headline", "ranking", "note"), IDS),
    **dict.fromkeys(("exposures", "clicks", "satisfied", "position"), COUNTS),
    "date": [
        "2026-01-31",
        "1767225600",
        "2026-01-31T12:00:00Z",
        "2026-13-01",
        "31/01/2026",
        "20260131",
        "46053",
        "",
    ],
    "time": ["12:30", " 0:00", ""],
    "event": ["impression", "interaction", "counts", "ranking", "Counts ", "item", "Total", "event", ""],
    "type": ["click", "dwell", "Like.", ""],
    "seconds": ["45", "1.5", '"1,5"', "NaN", ""],
    "items": ["a|b", "1.0|2", '"[""a"", 2]"', "1.58E+17", ""],
}
HEADERS = [
    "item,exposures,clicks",
    "item,exposures,clicks,satisfied,feed,user",
    "date,time,item,exposures,clicks,headline,note",
    "event,item,type,ranking,items,position,seconds,date",
    "event,item,exposures,clicks,note",
]


@st.composite
def generate_table(draw):
    """Most rows differ from a canonical one in one cell, so that an error seldom hides the other rows."""
    header = draw(st.sampled_from(HEADERS))
    names, lines = header.split(","), [header]
    for _ in range(draw(st.integers(1, 8))):
        cells = {name: draw(st.sampled_from(CELLS[name][:2])) for name in names}
        for name in draw(st.lists(st.sampled_from(names), max_size=2)):
            cells[name] = draw(st.sampled_from(CELLS[name]))
        line = ",".join(cells.values())
        lines.append(draw(st.sampled_from([line] * 12 + ["", header, line + ",", line.rpartition(",")[0]])))
    return ("\n".join(lines) + draw(st.sampled_from(["\n", ""]))).encode()


def parse_table(table):
    """The records by location, or the error."""
    try:
        return [(location, json.loads(record)) for location, record in read_records(io.BytesIO(table), "t")]
    except UserError as error:
        return str(error)


def use_block_parser(monkeypatch, block_characters):
    monkeypatch.setattr(reader, "MIN_COLUMNAR_CHARACTERS", 1)
    monkeypatch.setattr(block_parser, "MIN_RUN_ROWS", 1)
    monkeypatch.setattr(block_parser, "BLOCK_CHARACTERS", block_characters)


@settings(max_examples=150)
@given(generate_table(), st.sampled_from([40, 10_000]))
@example(b"item,exposures,clicks\na,1,1\nb,2,2,\nc,3\n", 10_000)  # the cell counts cancel out
@example(b"item,exposures,clicks\na,1,1\nb,2,2,9\n# comment\nc,3,3,9", 10_000)
@example(b"item,exposures,clicks\na,1,1\nb,+2,2\nc,-0,3\nundefined,1,1\n", 10_000)
@example(b'item,exposures,clicks\na,1,1\n"b\nc,2,2\nd",3,3\ne,4,4', 1)  # a cell that spans blocks
def test_blocks_give_the_same_records_and_totals_as_rows(table, block_characters):
    expected, rejects, expected_rejects = parse_table(table), [], []
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_block_parser(monkeypatch, block_characters)
        assert parse_table(table) == expected
        if isinstance(expected, str) or table.startswith(b"event"):
            return
        totals = read_totals(io.BytesIO(table), "t", rejects.append, ())
    events = read_file_events(io.BytesIO(table), "t", expected_rejects.append, ())
    feeds = totals["feed"] if "feed" in totals else pl.lit("default")
    assert totals.select(feeds, "item", "exposures", "clicks", "satisfied").rows() == [
        (event.feed or "default", event.item, event.exposures or 0, event.clicks or 0, event.satisfied or 0)
        for event in events
    ]
    assert rejects == expected_rejects


def test_only_irregular_rows_reach_the_row_parser(monkeypatch):
    parsed_lines, parse_page = [], row_parser.RowParser._parse_page

    def record_lines(self, rows):
        parsed_lines.extend(line for line, _ in rows)
        return parse_page(self, rows)

    monkeypatch.setattr(row_parser.RowParser, "_parse_page", record_lines)
    use_block_parser(monkeypatch, 10_000)
    table = b'item,exposures,clicks\na,1,1\n 7.0,"1,000",\n"b,c",2,2\nTotal,1003,3\nd,1,1\n'
    assert [record["item"] for _, record in parse_table(table)] == ["a", "7", "b,c", "d"]
    assert parsed_lines == [2, 5]  # the first row may hold units
