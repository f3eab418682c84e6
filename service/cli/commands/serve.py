"""Run the daemon.

Without --redis it runs its own Redis in the data directory. Without --kafka the log is a Redis Stream.
"""

from unbait.service.cli.parameters import SERVICE_SETTINGS, SettingFlag
from unbait.service.config.loader import load_settings
from unbait.service.config.settings import FLAG_SETTINGS
from unbait.service.processes.supervisor import run_daemon

SETTINGS = tuple(name for name in FLAG_SETTINGS if name not in SERVICE_SETTINGS)


def run_command(**flags: SettingFlag) -> None:
    run_daemon(load_settings(flags))
