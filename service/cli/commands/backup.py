"""Copy the state in Redis to a file: counts, offsets, profiles, history, models and editorial overrides.

The daemon may be running. It continues to serve and to accept events, and counts them after the copy.
"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    REDIS_SETTINGS,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.errors import UserError
from unbait.service.file_formats.backups import write_backup
from unbait.service.runtime.redis_access import open_existing_store
from unbait.stream.storage.backup import export_state
from unbait.stream.storage.snapshot import read_consistent_snapshot

SETTINGS = REDIS_SETTINGS


def run_command(
    file: Annotated[Path, Parameter(help="An existing file is replaced once the copy is complete.")],
    /,
    **flags: SettingFlag,
) -> None:
    settings = load_settings(flags)
    if file.is_dir() or not file.parent.is_dir():
        raise UserError(f"{file} must name a file in an existing directory")
    with open_existing_store(settings) as (_, store):
        read_consistent_snapshot(store, lambda: write_backup(file, export_state(store)))
    print(f"Saved {file.stat().st_size:,} bytes to {file}")
