"""The exceptions that the client raises."""

from collections.abc import Sequence

from .values import Failure


class UnbaitError(Exception):
    """The base class of the client's exceptions."""


class Unavailable(UnbaitError):
    """The service is unreachable or overloaded. `retry_after` is its `Retry-After` header, in seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(UnbaitError):
    """A permanent failure, such as an invalid key or an unknown feed. A retry would fail too."""


class BufferFull(UnbaitError):
    """The event was not queued."""


class Undelivered(UnbaitError):
    """`failures` holds each event that the service did not confirm, with the reason."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        super().__init__(f"events not delivered: {len(failures):,}; the first: {failures[0].reason}")
        self.failures = failures
