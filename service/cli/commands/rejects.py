"""List the records that the service has rejected, newest first, or save them to correct and replay."""

import base64
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    INTEGER,
    SERVICE_SETTINGS,
    FormatOption,
    SettingFlag,
)
from unbait.service.cli.service_client import ServiceClient
from unbait.service.config.loader import load_settings
from unbait.service.file_formats.output import print_rows

SETTINGS = SERVICE_SETTINGS
_DEFAULT_LIMIT, _MAX_LIMIT = 20, 1_000_000


def run_command(
    *,
    limit: Annotated[
        int | None,
        INTEGER,
        Parameter(
            name="-n", help=f"How many of the newest. By default {_DEFAULT_LIMIT}, or with --save all."
        ),
    ] = None,
    save: Annotated[
        Path | None,
        Parameter(metavar="FILE", help="Write the complete records to a new file, one a line, oldest first."),
    ] = None,
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    params = {"n": limit or (_MAX_LIMIT if save else _DEFAULT_LIMIT), "whole": bool(save)}
    rejects = ServiceClient(load_settings(flags)).request_json("GET", "/rejects", params=params)["rejects"]
    if not save:
        print_rows(rejects, format, ("partition", "offset", "reason", "record"))
        if not rejects:
            print("No record has been rejected", file=sys.stderr)
        return
    with save.open("xb") as file:  # an existing file may hold the user's corrections
        for reject in reversed(rejects):
            file.write(b" ".join(base64.b64decode(reject["base64"]).splitlines()) + b"\n")
    print(f"Saved {len(rejects):,} records. Correct them, then run: unbait replay {save}")
