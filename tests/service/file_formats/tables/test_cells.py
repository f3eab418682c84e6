"""Null markers, ids and dates in the cells of a table."""

from datetime import UTC, datetime

import pytest

from unbait.service.file_formats.event_files import read_events

pytestmark = pytest.mark.usefixtures("table_parser")

HEADER, ROWS = "item,exposures,clicks\n", "/tides,1000,45\n/reefs,500,15\n"
EXPECTED = {"/tides": (1000, 45), "/reefs": (500, 15)}


@pytest.mark.parametrize("marker", ["\\N", "NULL", "None", "NaN", "NA", "-"])
def test_null_marker_in_an_optional_column_is_absent(rank_totals, marker):
    rows = [f"impression\t{marker}\ta\t{marker}\t{marker}\t{marker}\tu{n}" for n in range(10)]
    rows += [f"interaction\t{marker}\ta\tclick\t{marker}\t{marker}\tu{n}" for n in range(3)]
    assert rank_totals("\n".join(["event\tid\titem\ttype\tranking\ttimestamp\tuser", *rows])) == {
        "a": (10, 3)
    }


def test_float_ids_are_integers(rank_totals):
    table = HEADER + "101,200,10\n101.0,100,8\n1e+05,1,0\n100000,1,0\n1.10,1,0\n007,1,0\n12e45,1,0\n"
    assert rank_totals(table) == {"101": (300, 18), "100000": (2, 0)} | dict.fromkeys(
        ("1.10", "007", "12e45"), (1, 0)
    )
    events = "event,id,items,item,ranking\nranking,7,1.0|2,,\nimpression,,,1,7.0\n"
    assert rank_totals(events) == {"1": (1, 0), "2": (1, 0)}


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("Date", "2026-11-02", "2026-12-30"),
        ("day", "02/11/2026", "30/12/2026"),
        ("timestamp", "11/2/2026", "12/30/2026 12:00 AM"),
        ("timestamp", "02.11.2026", "30 Dec 2026"),
        ("timestamp", "46328", "46386.0"),
        ("date", "20261102", "20261230"),
        ("date,time", "2026-11-02,0:00", "2026-12-30,01:00+01:00"),
    ],
)
def test_date_column_is_the_timestamp(write_input, header, first, second):
    path = write_input(f"{header},{HEADER}{first},a,5,1\n{second},b,5,1\n")
    assert [float(event.timestamp) for event in read_events(path)] == [
        datetime(2026, *day, tzinfo=UTC).timestamp() for day in ((11, 2), (12, 30))
    ]


def test_date_on_an_item_row_stays_a_field(write_input):
    [event] = read_events(write_input("event,item,date,title,body\nitem,a,2020-01-01,None,\\N\n"))
    assert (event.timestamp, event.fields) == (None, {"date": "2020-01-01", "title": "None"})


@pytest.mark.parametrize(
    ("table", "value"),
    [
        (HEADER + "a,N/A,1\n", '"N/A"'),
        (HEADER + "a,5,#DIV/0!\n", '"#DIV/0!"'),
        (HEADER + "undefined,5,1\nb,50,10\n", '"undefined"'),
        (HEADER + "1.5796345637362381e+17,5,1\n", "1.5796345637362381e+17"),
        ("item;exposures;clicks\na;100.000;8.000\n", "100.000"),
        ("date," + HEADER + "01/02/2026,a,5,1\n03/04/2026,a,5,1\n", "01/02/2026"),
        ("date," + HEADER + "20916,a,5,1\n", "20916"),
    ],
)
def test_error_names_the_line_and_the_value(run_on_file, table, value):
    error = run_on_file("rank", table, status=1)
    assert "line 2: " in error and value in error


def test_error_names_the_first_invalid_line(run_on_file):
    table = HEADER + "a,10,1\n" * 4 + "Total,40,4\nsum,7,0\n\n,47,4\n"
    assert "line 11: clicks 1.000" in run_on_file("rank", table + "b,1,1\nb,1,1.000\nb,2.000,1\n", status=1)
    assert "line 12: " in run_on_file("rank", table + '"b\nb",1,1\nb,-1,1\n', status=1)
