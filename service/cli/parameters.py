"""The command-line parameters that several commands share."""

import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, Token

from unbait.service.file_formats.columns import PARTS
from unbait.service.file_formats.output import OutputFormat


def _parse_integer(_: object, tokens: Sequence[Token]) -> int:
    """cyclopts itself would round `1.5` to 2."""
    try:
        return int(tokens[-1].value)
    except ValueError:
        raise ValueError("expected an integer") from None


def _parse_column_options(_: object, tokens: Sequence[Token]) -> tuple[tuple[str, str], ...]:
    options = []
    for token in tokens:
        part, separator, header = token.value.partition("=")
        if not separator or part not in PARTS:
            raise ValueError(f"{token.value!r} is not PART=HEADER with one of the parts {', '.join(PARTS)}")
        options.append((part, header))
    return tuple(options)


INTEGER = Parameter(converter=_parse_integer, metavar="N")

SettingFlag = Annotated[str, Parameter(show=False)]
"""The type of `**flags`. Every command takes every setting, and `load_settings` validates the names."""

FormatOption = Annotated[
    OutputFormat, Parameter(name="--format", metavar="FORMAT", help="The output format.")
]
SkipBadOption = Annotated[
    bool,
    Parameter(
        name="--skip-bad",
        show_default=False,
        help="Report invalid records and continue, instead of stopping.",
    ),
]
ColumnOption = Annotated[
    tuple[tuple[str, str], ...],
    Parameter(
        name="--column",
        converter=_parse_column_options,
        n_tokens=1,
        metavar="PART=HEADER",
        show_default=False,
        help="The CSV column that holds a part, as in item=Seite; may be repeated. PART= ignores that part.",
    ),
]

REDIS_SETTINGS = ("data_dir", "redis", "redis_maxmemory_policy", "prefix")
SERVICE_SETTINGS = ("url", "api_key")
COUNTING_SETTINGS = ("click_types", "satisfaction_types", "cancel_types", "dwell_seconds", "half_life_hours")


def report_skipped_record(reason: str) -> None:
    """What `--skip-bad` does with an invalid record."""
    print(f"skipped {reason}", file=sys.stderr)
