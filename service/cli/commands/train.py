"""Have the running service train a model now, and wait for the outcome. This releases a rollback."""

from unbait.service.cli.parameters import SERVICE_SETTINGS, FormatOption, SettingFlag
from unbait.service.cli.service_client import ServiceClient
from unbait.service.config.loader import load_settings
from unbait.service.file_formats.output import print_row

SETTINGS = SERVICE_SETTINGS


def run_command(*, format: FormatOption = "table", **flags: SettingFlag) -> int:
    outcome = ServiceClient(load_settings(flags)).request_json("POST", "/train")
    print_row(outcome, format, ("promoted", "version", "seconds", "device", "reason"))
    return int(outcome["failed"])
