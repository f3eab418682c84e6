"""Restore a backup into an empty Redis, prefix or data directory. It never overwrites state."""

from collections import deque
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    REDIS_SETTINGS,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.file_formats.backups import read_backup
from unbait.service.runtime.factories import open_store
from unbait.service.runtime.redis_access import ensure_redis
from unbait.stream.storage.backup import restore_state

SETTINGS = REDIS_SETTINGS


def run_command(
    file: Annotated[Path, Parameter(help="A file written by `unbait backup`.")], /, **flags: SettingFlag
) -> None:
    settings = load_settings(flags)
    deque(read_backup(file), 0)  # a corrupt file is rejected before anything is written
    with ensure_redis(settings, reuse_running=True) as resolved_settings:
        restore_state(store := open_store(resolved_settings), read_backup(file))
        totals = store.read_checkpoint().totals
    print(f"Restored {totals.exposures:,} exposures and {totals.clicks:,} clicks, with all other state")
