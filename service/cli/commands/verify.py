"""Recount a range of the log, and compare every item's counts with those in Redis.

By default the range is the whole log. If the log no longer holds all that was counted, give
--since or --seconds. Use the daemon's own settings. The exit status is 1 if any count differs.
"""

import sys
import time
from contextlib import closing
from copy import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter, validators

from unbait.service.cli.parameters import (
    REDIS_SETTINGS,
    FormatOption,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.errors import UserError
from unbait.service.file_formats.backups import read_backup
from unbait.service.file_formats.output import print_rows
from unbait.service.runtime.factories import build_counting_options, open_log
from unbait.service.runtime.redis_access import open_existing_store
from unbait.stream.consumer.verification import LogTrimmedError, verify_counts
from unbait.stream.repositories.counts.count_snapshot import (
    CountSnapshot,
    load_snapshot_from_backup,
    take_snapshot,
)
from unbait.stream.storage.snapshot import read_consistent_snapshot

SETTINGS = (*REDIS_SETTINGS, "kafka", "topic")
_RANGE = Group("Range", validator=validators.mutually_exclusive)


def run_command(
    *,
    since: Annotated[
        Path | None, Parameter(group=_RANGE, metavar="BACKUP", help="Recount the records after this backup.")
    ] = None,
    seconds: Annotated[
        float | None, Parameter(group=_RANGE, metavar="N", help="Recount the records of the next N seconds.")
    ] = None,
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> int:
    settings = load_settings(flags)
    start = load_snapshot_from_backup(read_backup(since)) if since else CountSnapshot()
    with open_existing_store(settings) as (settings, store):
        if seconds is not None:
            start = read_consistent_snapshot(
                store, lambda: take_snapshot(store, include_deduplication_keys=True)
            )
            print(f"Watching for {seconds:g} seconds", file=sys.stderr)
            time.sleep(max(seconds, 0))
        end = read_consistent_snapshot(store, lambda: take_snapshot(store, include_deduplication_keys=False))
        with closing(open_log(replace(settings, group=""), store)) as log:
            try:
                record_count, differences = verify_counts(log, start, end, build_counting_options(settings))
            except LogTrimmedError as partition:
                raise UserError(
                    f"the log does not hold all of this range of {partition}: check --kafka and --topic,"
                    " or choose a later range with --since BACKUP or --seconds N"
                ) from None
    item_count = len({key[:2] for key in end.counts})
    outcome = f"{len(differences):,} counts differ" if differences else "every count agrees"
    print(f"Recounted {record_count:,} records and compared {item_count:,} items: {outcome}", file=sys.stderr)
    print_rows([difference._asdict() for difference in differences], format)
    return int(bool(differences))
