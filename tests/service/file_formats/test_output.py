"""Tables, JSON and CSV, printed from rows and from frames."""

import io

import polars as pl
import pytest

from unbait.service.file_formats import frame_output, output


@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_frames_print_the_same_bytes_as_rows(capsys, monkeypatch, format):
    for module in (output, frame_output):
        monkeypatch.setattr(module, "PAGE_ROWS", 4)
    texts = [
        "a",
        "東京",
        "=1+1",
        " -1",
        "\t",
        "a,b",
        'a"b',
        "a\nb",
        "a\rb",
        "\x1b[2J",
        "e\u0301",
        "a ",
        "\x7f",
    ]
    floats = [0.0, 1.0, None, 1e-4, 9.9e-5, 1.5e-7, 0.1, 0.09999999, 0.15625, 0.10005, 1234.5, 1 / 3, 2.5e-6]
    integers = [0, 999, 1000, None, 1_000_001, 10**12, 12_345, 7, 100_000, 1, 2, 3, 4]
    rows = [
        {"count": integer, "text": text, "rate": {"lower": rate}, "is_odd": bool(index % 2), "last": text}
        for index, (text, rate, integer) in enumerate(zip(texts, floats, integers, strict=True))
    ]
    columns = ("count", "text", "rate_lower", "is_odd", "last")
    output.print_rows(rows, format, columns)
    expected = capsys.readouterr().out
    frame_output.print_frames(pl.DataFrame(rows).__getitem__, len(rows), format, columns)
    assert capsys.readouterr().out == expected


def test_table_aligns_wide_and_combining_characters(capsys):
    output.print_rows([{"item": item, "n": 1} for item in ("東京都", "e\u0301", "abc")], "table")
    assert capsys.readouterr().out.splitlines() == ["item    n", "東京都  1", "e\u0301       1", "abc     1"]


def test_table_does_not_interpret_markup_or_escape_sequences(capsys):
    output.print_rows([{"item": "[bold]:smile:[/]\x1b[2J"}], "table")
    assert capsys.readouterr().out == "item\n[bold]:smile:[/]\\x1b[2J\n"


def test_csv_escapes_formulas():
    output.write_csv([{"item": "=1+1", "lift": -1}], file := io.StringIO())
    assert file.getvalue() == "item,lift\n'=1+1,-1\n"
