"""Fixtures that run a command on a file, in this process."""

import json

import pytest

from unbait.service.file_formats.tables import block_parser, reader, row_parser


@pytest.fixture
def write_input(tmp_path):
    def write(content):
        (path := tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def run_on_file(write_input, run_cli):
    """Returns the command's JSON output. If `status` is not 0, returns its error message."""

    def run(command, content, *options, status=0):
        printed = run_cli(command, write_input(content), "--format", "json", *options, status=status)
        return printed if status else json.loads(printed)

    return run


@pytest.fixture
def rank_totals(run_on_file):
    """Returns each ranked item's exposures and clicks."""

    def rank(content, *options):
        return {
            row["item"]: (row["exposures"], row["clicks"]) for row in run_on_file("rank", content, *options)
        }

    return rank


@pytest.fixture(params=["rows", "single-row pages", "blocks", "single-line blocks"])
def table_parser(request, monkeypatch):
    """Reads tables with each parser, and with a page or block boundary after every line."""
    if "blocks" in request.param:
        monkeypatch.setattr(reader, "MIN_COLUMNAR_CHARACTERS", 1)
        monkeypatch.setattr(block_parser, "MIN_RUN_ROWS", 1)
    if "single" in request.param:
        monkeypatch.setattr(row_parser, "PAGE_ROWS", 1)
        monkeypatch.setattr(block_parser, "BLOCK_CHARACTERS", 1)
