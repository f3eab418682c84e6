"""The ids of served rankings. Each encodes its feed, so an event that refers to one may omit `feed`."""

import re
import secrets
from collections.abc import Iterable

from . import limits
from .schema import DEFAULT_FEED, Event, ImpressionEvent, RankingEvent

FEED_SEPARATOR = "-feed-"
_ID_WITH_FEED = re.compile(f"[0-9a-f]{{24}}{FEED_SEPARATOR}((?:[0-9a-f]{{2}})+)")
_SEPARATOR_BYTES = FEED_SEPARATOR.encode()
_SEPARATOR_AFTER_TOKEN = re.compile(b"%b(?<=[0-9a-f]{24}%b)" % (_SEPARATOR_BYTES, _SEPARATOR_BYTES))


def make_ranking_id(feed: str) -> str:
    """A random id that encodes `feed`, unless that is the default feed or too long to fit in an id."""
    if feed != DEFAULT_FEED:
        ranking_id = f"{secrets.token_hex(12)}{FEED_SEPARATOR}{feed.encode().hex()}"
        if len(ranking_id) <= limits.MAX_ID_LENGTH:
            return ranking_id
    return secrets.token_hex(16)


def parse_feed(ranking_id: object) -> str | None:
    """The feed that `make_ranking_id` encoded in `ranking_id`, or None for any other id."""
    if not (isinstance(ranking_id, str) and (match := _ID_WITH_FEED.fullmatch(ranking_id))):
        return None
    try:
        return bytes.fromhex(match[1]).decode()
    except UnicodeError:
        return None


def resolve_feeds(events: Iterable[Event]) -> None:
    """Set `feed` on each of `events` that has none, and whose ranking id encodes one."""
    for event in events:
        # A tuple, because `A | B` would build a union type for each event.
        if event.feed in (None, "") and isinstance(event, (ImpressionEvent, RankingEvent)):
            event.feed = parse_feed(event.ranking) or parse_feed(event.id)


def may_encode_feed(records: bytes) -> bool:
    """Whether the concatenated `records` may hold an id that encodes a feed. If not, skip `resolve_feeds`."""
    # The separator alone is not enough: "feed" is hexadecimal, so some UUIDs contain it.
    return _SEPARATOR_BYTES in records and _SEPARATOR_AFTER_TOKEN.search(records) is not None
