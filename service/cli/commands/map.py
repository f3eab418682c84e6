"""Print the events that the mapping makes of your own records, as JSON Lines.

It takes a file from `unbait rejects --save`, or with --from-topic a file of that topic's records.
Pipe the events to `unbait replay -`. The exit status is 1 if a record could not be mapped.
"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.file_formats.event_files import open_input, read_records
from unbait.stream.events.decoder import InvalidEventError
from unbait.stream.events.mapping import unwrap_unmapped_record


def run_command(
    file: Annotated[Path, Parameter(help="The records; - for standard input.")],
    /,
    *,
    from_topic: Annotated[
        str | None, Parameter(metavar="TOPIC", help="The topic whose rules to apply.")
    ] = None,
    **flags: SettingFlag,
) -> int:
    settings, has_failures = load_settings(flags), False
    with open_input(file) as input_file:
        for location, record in read_records(input_file, str(file)):
            topic, original = unwrap_unmapped_record(record) or (from_topic, record)
            try:
                if topic is None:
                    raise InvalidEventError(
                        "it is not a reject of a mapped topic: give --from-topic to map it"
                    )
                events = settings.get_mapping(topic).map_record(original)
            except InvalidEventError as error:
                print(f"{file}, {location}: {error}", file=sys.stderr)
                has_failures = True
            else:
                sys.stdout.buffer.writelines(event + b"\n" for event in events)
    return int(has_failures)
