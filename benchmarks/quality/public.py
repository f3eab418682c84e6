"""Reads the public data sets from the directory that UNBAIT_TEST_DATA names."""

import csv
import gzip
import os
from pathlib import Path


def find_public_file(relative_path: str) -> Path:
    """Return the path of a data file. If it is missing, print a notice and exit with status 0."""
    path = Path(os.environ.get("UNBAIT_TEST_DATA", "")) / relative_path
    if not path.is_file():
        print(f"skipped: set UNBAIT_TEST_DATA to a directory that contains {relative_path}")
        raise SystemExit(0)
    return path


def read_public_table(relative_path: str) -> list[dict[str, str]]:
    """Return the rows of a gzipped CSV file."""
    with gzip.open(find_public_file(relative_path), "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
