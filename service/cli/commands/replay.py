"""Send event files to the running service, or with --kafka directly to its topic.

Files may be JSON, JSON Lines or CSV, plain or gzipped. Events with an id can safely be sent again.
"""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Annotated

from cyclopts import Parameter
from tqdm import tqdm

from unbait.service.cli.parameters import (
    SERVICE_SETTINGS,
    ColumnOption,
    FormatOption,
    SettingFlag,
)
from unbait.service.cli.service_client import ServiceClient
from unbait.service.config.loader import load_settings
from unbait.service.config.settings import Settings
from unbait.service.errors import UserError
from unbait.service.file_formats.columns import ColumnOptions
from unbait.service.file_formats.event_files import open_input, read_records
from unbait.service.file_formats.output import print_row
from unbait.service.runtime.retry import TRANSIENT_ERRORS, format_error
from unbait.stream.events import limits
from unbait.stream.intake import Intake, IntakeReceipt
from unbait.stream.storage.batching import batch_by_bytes

SETTINGS = (*SERVICE_SETTINGS, "kafka", "topic", "data_dir", "redis", "prefix")
_BATCH_BYTES = 1 << 20
_MAX_PRINTED_REJECTS = 20

type _RecordSender = Callable[[list[bytes]], IntakeReceipt]


def run_command(
    *files: Annotated[Path, Parameter(required=True, help="Event files; - for standard input.")],
    columns: ColumnOption = (),
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    settings = load_settings(flags)
    with ExitStack() as stack:
        inputs = [(str(path), stack.enter_context(open_input(path))) for path in files]
        for name, file in inputs:
            _validate_table(name, file, columns)
        if settings.kafka and not settings.url:
            totals = _send_files(inputs, columns, _open_kafka_intake(stack, settings).submit_records)
        else:
            client = ServiceClient(settings)
            totals = _send_files(inputs, columns, partial(_post_records, client))
            if (
                client.request_json("POST", "/feedback", params={"wait": True}, content=b"[]").get("counted")
                is False
            ):
                print(
                    "every event is in the log, but not all are counted yet: see `lag` in /status",
                    file=sys.stderr,
                )
    print_row(totals, format)
    if "unconfirmed" in totals:
        print(
            f"{totals['unconfirmed']:,} events are in the topic, but max_feeds or a profile's limit may"
            " reject them: see `unbait rejects`, or check them first with --redis or --data-dir",
            file=sys.stderr,
        )
    elif totals["rejected"] and not totals["accepted"]:
        raise UserError("no event was valid")


def _open_kafka_intake(stack: ExitStack, settings: Settings) -> Intake:
    """The intake checks the service's limits if `settings` locate the Redis of a service on this topic."""
    from unbait.service.runtime.factories import open_kafka_log, open_store
    from unbait.service.runtime.managed_redis import find_managed_redis_url
    from unbait.service.runtime.redis_access import ensure_redis

    log = stack.enter_context(closing(open_kafka_log(settings)))
    if settings.redis or find_managed_redis_url(settings.data_dir):
        store = open_store(stack.enter_context(ensure_redis(settings, reuse_running=True)))
        topic, max_feeds = store.read_checkpoint().settings.kafka_intake or ("", 0)
        if topic == settings.topic:
            return Intake(log, store, max_feeds)
    return Intake(log, None, settings.max_feeds)


def _validate_table(name: str, file: IO[bytes], columns: ColumnOptions) -> None:
    """Any line of a table may be ambiguous. Rows seldom have ids, so a partial send could not be repeated."""
    for location, _ in read_records(file, name, columns):
        if not location.startswith("line"):
            break


def _post_records(client: ServiceClient, records: list[bytes]) -> IntakeReceipt:
    """Sends JSON Lines whatever `records` hold, so that a malformed one cannot merge with the next."""
    body = b"\n".join(record[: limits.MAX_EVENT_BYTES + 1].replace(b"\n", b" ") for record in records)
    reply = client.request_json(
        "POST", "/feedback", params={"lines": True}, content=body, allowed_statuses=(400,)
    )
    if "rejected" not in reply:
        raise UserError(reply["message"])
    return IntakeReceipt({reject["index"]: reject["reason"] for reject in reply["rejected"]})


def _send_files(
    inputs: list[tuple[str, IO[bytes]]], columns: ColumnOptions, send_records: _RecordSender
) -> dict[str, int]:
    sent_count = rejected_count = unconfirmed_count = 0
    for name, file in inputs:
        size = file.seek(0, io.SEEK_END)
        with tqdm(desc=name, total=size, unit="B", unit_scale=True, disable=None) as progress:
            for locations, records in _read_batches(name, file, columns):
                try:
                    receipt = send_records(records)
                except (*TRANSIENT_ERRORS, UserError) as error:
                    cause = error if isinstance(error, UserError) else format_error(error)
                    raise UserError(
                        f"{cause}. Stopped at {name}, {locations[0]}; all before it was sent"
                    ) from None
                reasons = receipt.rejection_reasons
                for index in islice(reasons, max(_MAX_PRINTED_REJECTS - rejected_count, 0)):
                    progress.write(f"rejected {name}, {locations[index]}: {reasons[index]}", sys.stderr)
                sent_count += len(records)
                rejected_count += len(reasons)
                unconfirmed_count += receipt.unconfirmed_count
                progress.update(file.tell() - progress.n)
    totals = {"accepted": sent_count - rejected_count - unconfirmed_count, "rejected": rejected_count}
    return totals | {"unconfirmed": unconfirmed_count} if unconfirmed_count else totals


def _read_batches(
    name: str, file: IO[bytes], columns: ColumnOptions
) -> Iterator[tuple[list[str], list[bytes]]]:
    """Batches of about _BATCH_BYTES: the records' locations in `file`, and the records."""
    locations: list[str] = []

    def track_locations() -> Iterator[bytes]:
        for location, record in read_records(file, name, columns):
            locations.append(location)
            yield record

    for records in batch_by_bytes(track_locations(), _BATCH_BYTES):
        yield locations[: len(records)], records
        del locations[: len(records)]
