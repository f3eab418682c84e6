"""Rank a table with the columns item, exposures and clicks, or a file of events. Needs no services."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    COUNTING_SETTINGS,
    INTEGER,
    ColumnOption,
    FormatOption,
    SettingFlag,
    SkipBadOption,
    report_skipped_record,
)
from unbait.service.cli.ranking.from_events import rank_events
from unbait.service.cli.ranking.printing import print_ranking
from unbait.service.config.sources import has_overrides
from unbait.service.errors import UserError
from unbait.service.file_formats.event_files import open_input, read_file_events, read_totals
from unbait.service.runtime.memory import reduce_gc_frequency

if TYPE_CHECKING:
    from unbait.service.config.settings import Settings

SETTINGS = COUNTING_SETTINGS
_TABLE_COLUMNS = (
    "rank",
    "item",
    "exposures",
    "clicks",
    "ctr",
    "wilson_lower",
    "wilson_upper",
    "enough_data",
    "flagged",
)


def run_command(
    file: Annotated[Path, Parameter(help="CSV, JSON or JSON Lines, plain or gzipped; - for standard input.")],
    /,
    *,
    by: Annotated[
        Literal["wilson", "ctr", "score"],
        Parameter(
            metavar="ORDER",
            help="The Wilson lower bound, the click rate, or the service's score before it has a model.",
        ),
    ] = "wilson",
    feed: Annotated[
        str | None, Parameter(metavar="FEED", help="The feed to rank, if the file has several.")
    ] = None,
    limit: Annotated[int | None, INTEGER, Parameter(name="-n", help="Print only the best N.")] = None,
    skip_bad: SkipBadOption = False,
    columns: ColumnOption = (),
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    settings = _load_overridden_settings(flags)
    if limit is not None and limit < 1:
        raise UserError(f"-n must be at least 1, not {limit}")
    reduce_gc_frequency()
    on_reject = report_skipped_record if skip_bad else None
    with open_input(file) as input_file:
        if by != "score" and (totals := read_totals(input_file, str(file), on_reject, columns)) is not None:
            from unbait.service.cli.ranking.from_totals import rank_totals

            ranking = rank_totals(totals, feed, by, limit)
            del totals
        else:
            events = read_file_events(input_file, str(file), on_reject, columns)
            ranking = rank_events(events, feed, by, limit, settings)

    if not len(ranking.order):
        print(f"{file} has no items to rank", file=sys.stderr)
    elif by != "score" and not ranking.stats["exposures"].any():
        print(f"{file} has no exposures, so no item has a rate: try --by score", file=sys.stderr)
    print_ranking(
        ranking, format, (*_TABLE_COLUMNS, "satisfied", "score") if by == "score" else _TABLE_COLUMNS
    )


def _load_overridden_settings(flags: Mapping[str, str]) -> Settings | None:
    """None if the defaults apply: importing pydantic-settings would add half to a small file's run time."""
    if not has_overrides(flags, SETTINGS):
        return None
    from unbait.service.config.loader import load_settings

    return load_settings(flags)
