"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A row of the report. The field names are the documented keys of its JSON and CSV forms."""

    level: Literal["ok", "note", "problem"]
    check: str
    finding: str
    fix: str = ""


def make_problem(check: str, cause: str, remedy: str) -> Finding:
    """Build a problem from the two clauses of an error message, `cause` and `remedy`."""
    return Finding("problem", check, f"{cause}.", f"{remedy[0].upper()}{remedy[1:]}.")
