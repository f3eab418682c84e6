"""`unbait rank`."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest

from tests.support.daemon import run_unbait
from tests.support.events import (
    generate_events,
    make_impression,
    make_interaction,
    recount_events,
)
from unbait.service.cli.main import main
from unbait.service.cli.ranking import printing
from unbait.service.file_formats import output
from unbait.service.file_formats.tables import block_parser, reader

CLEAN_TABLE = "item,exposures,clicks\nthin,50,1\nsûre,10000,100\n"


def test_100_of_10000_ranks_above_1_of_50(run_on_file, run_cli, write_input):
    first, second = run_on_file("rank", CLEAN_TABLE)
    assert (first["item"], second["item"]) == ("sûre", "thin")
    assert (first["score"], second["wilson"]["lower"]) == pytest.approx((0.008229, 0.003539), abs=1e-6)
    for by, expected in (("ctr", "thin"), ("score", "sûre")):
        _, row = run_cli("rank", write_input(CLEAN_TABLE), "--by", by, "-n", 1).splitlines()
        assert row.split()[1] == expected


def test_ranking_of_several_pages_is_complete_in_every_format(run_on_file, run_cli, write_input, monkeypatch):
    monkeypatch.setattr(output, "PAGE_ROWS", 4)
    table = "item,exposures,clicks\n" + "".join(f"i{n},100,{n}\n" for n in range(10))
    expected, path = [f"i{n}" for n in range(9, -1, -1)], write_input(table)
    assert [row["item"] for row in run_on_file("rank", table)] == expected
    rows = csv.DictReader(io.StringIO(run_cli("rank", path, "--format", "csv")))
    assert [row["item"] for row in rows] == expected
    assert re.findall(r"i\d", run_cli("rank", path)) == expected
    assert run_on_file("rank", "item,exposures,clicks\n") == []


@pytest.mark.parametrize("format", ["table", "json", "csv"])
@pytest.mark.parametrize(
    "options", [(), ("--by", "ctr", "-n", 5), ("--by", "score"), ("--feed", "sport")], ids=str
)
def test_polars_path_prints_the_same_ranking(run_cli, write_input, monkeypatch, format, options):
    monkeypatch.setattr(
        "time.time", lambda: 1.8e9
    )  # undated rows get the current time, which scores depend on
    rows = [f"i{n % 23},{n * 37 % 11 * 900},{n % 5},{'sport' if n % 4 else ''}\n" for n in range(60)]
    path = write_input(
        "item,exposures,clicks,feed\n" + "".join(rows) + "z,9,1,\ny,9,1,\nflagged,1,2,\nnew,0,0,\n"
    )
    expected = run_cli("rank", path, "--format", format, *options)
    monkeypatch.setattr(reader, "MIN_COLUMNAR_CHARACTERS", 1)
    monkeypatch.setattr(block_parser, "MIN_RUN_ROWS", 1)
    monkeypatch.setattr(printing, "MIN_FRAME_ROWS", 1)
    assert run_cli("rank", path, "--format", format, *options) == expected


def test_event_file_is_counted_by_the_service_rules(run_on_file):
    events = generate_events(200)
    rows = run_on_file("rank", json.dumps(events))
    totals = {("default", row["item"]): (row["exposures"], row["clicks"], row["satisfied"]) for row in rows}
    assert totals == recount_events(events)


@pytest.mark.parametrize("source", ["flag", "variable", "config variable"])
def test_counting_settings_apply(rank_totals, monkeypatch, tmp_path, source):
    events = json.dumps([make_impression("a"), make_interaction("a", "tap")])
    assert rank_totals(events) == {"a": (1, 0)}
    (config := tmp_path / "unbait.toml").write_text('click_types = ["tap"]')
    if source != "flag":
        monkeypatch.setenv(
            *(("UNBAIT_CLICK_TYPES", "tap") if source == "variable" else ("UNBAIT_CONFIG", str(config)))
        )
    assert rank_totals(events, *(("--click-types", "tap") if source == "flag" else ())) == {"a": (1, 1)}


def test_file_without_exposures_gives_a_warning(write_input, capsys):
    assert main(["rank", str(write_input("item,exposures,clicks\na,0,5\nb,0,0\n"))]) == 0
    assert "--by score" in capsys.readouterr().err


def test_item_ids_are_escaped_in_csv_and_tables(run_cli, write_input):
    path = write_input(json.dumps([make_impression("=1+1"), make_impression("\x1b[2J")]))
    rows = csv.DictReader(io.StringIO(run_cli("rank", path, "--format", "csv")))
    assert "'=1+1" in [row["item"] for row in rows]
    assert "\\x1b[2J" in run_cli("rank", path)


def test_output_is_utf8_in_any_locale():
    result = run_unbait("rank", "-", input=CLEAN_TABLE, encoding="utf-8", env={"PYTHONIOENCODING": "ascii"})
    assert "sûre" in result.stdout


def test_small_file_imports_no_heavy_library(write_input):
    script = "import sys; from unbait.service.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-P", "-c", script, "rank", write_input(CLEAN_TABLE)]
    printed = subprocess.check_output(command, env={"UNBAIT_URL": "localhost"}, encoding="utf-8").split()
    assert "sûre" in printed and "numpy" in printed
    assert not {"torch", "scipy", "kafka", "redis", "fastapi", "httpx", "polars", "pydantic"} & set(printed)
