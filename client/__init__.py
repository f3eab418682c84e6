"""The Python client: sends events in batches, and requests rankings."""

from .client import Client
from .errors import BufferFull, Refused, Unavailable, UnbaitError, Undelivered
from .values import Event, Failure, Ranking, Scored

__all__ = [
    "BufferFull",
    "Client",
    "Event",
    "Failure",
    "Ranking",
    "Refused",
    "Scored",
    "Unavailable",
    "UnbaitError",
    "Undelivered",
]
