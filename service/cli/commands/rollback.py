"""Have the running service serve an earlier model, until that is released or a training is requested."""

from typing import Annotated

from cyclopts import Group, Parameter, validators

from unbait.service.cli.parameters import INTEGER, SERVICE_SETTINGS, FormatOption, SettingFlag
from unbait.service.cli.service_client import ServiceClient
from unbait.service.config.loader import load_settings
from unbait.service.file_formats.output import print_row

SETTINGS = SERVICE_SETTINGS
_TARGET = Group(show=False, validator=validators.mutually_exclusive)


def run_command(
    version: Annotated[
        int | None,
        INTEGER,
        Parameter(
            group=(_TARGET, "Arguments"),
            help="The model version. By default, the one before the current one.",
        ),
    ] = None,
    /,
    *,
    release: Annotated[
        bool,
        Parameter(
            group=(_TARGET, "Parameters"), show_default=False, help="Let trained models be promoted again."
        ),
    ] = False,
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    client, params = ServiceClient(load_settings(flags)), {} if version is None else {"version": version}
    print_row(client.request_json("DELETE" if release else "POST", "/rollback", params=params), format)
