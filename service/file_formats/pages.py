"""A page of a file's records, with their locations for error messages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unbait.service.errors import UserError
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.schema import Event

RejectHandler = Callable[[str], None]
"""Receives the location of an invalid record, and the reason."""


class RecordPage(NamedTuple):
    unit: str
    """What `numbers` counts: "line" in a table, "event" in JSON."""
    numbers: Sequence[int]
    records: list[bytes]
    """JSON, valid or not."""

    def get_location(self, index: int) -> str:
        """Return the position in the file of the record at `index`, for error messages."""
        return f"{self.unit} {self.numbers[index]}"

    def decode_events(self, file_name: str, on_reject: RejectHandler | None) -> list[Event]:
        """The valid events. An invalid record goes to `on_reject`, or without one raises UserError."""
        events, reasons = decode_events(self.records)
        for index, reason in reasons.items():
            if on_reject is None:
                raise UserError(f"{self.get_location(index)}: {reason}")
            on_reject(f"{file_name}: {self.get_location(index)}: {reason}")
        return events
