"""Applies `max_feeds` to events. Intake and the consumer share this rule."""

from collections.abc import Sequence

from .schema import DEFAULT_FEED, Event, ItemEvent, format_id


def admit_feeds(events: Sequence[Event], feeds: set[str], max_feeds: int) -> dict[int, str]:
    """Add the feeds that `events` name to `feeds`, in order, until it holds `max_feeds`.

    Returns the rejection reason of each event that names a further feed, by the event's index.
    """
    reasons: dict[int, str] = {}
    for index, event in enumerate(events):
        if (event.feed is not None and event.feed not in feeds) or type(event) is ItemEvent:
            item_feeds = event.get_feeds() if type(event) is ItemEvent else ()
            for feed in (format_id(event.feed) or DEFAULT_FEED, *item_feeds):
                if feed in feeds or len(feeds) < max_feeds:
                    feeds.add(feed)
                else:
                    reasons.setdefault(index, _format_reason(feed, max_feeds, event))
    return reasons


def _format_reason(feed: str, max_feeds: int, event: Event) -> str:
    reason = f"feed {feed[:100]!r} is over the limit of max_feeds={max_feeds}: raise it, or delete a feed"
    return f"{reason}. The item's fields still apply" if type(event) is ItemEvent else reason
