"""The public `Client`: builds events and ranking requests."""

import atexit
import os
import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self
from urllib.parse import quote

import msgspec

from .errors import Unavailable, UnbaitError, Undelivered
from .outbox import Outbox
from .transport import HttpTransport, QueryParameters
from .values import Context, Event, Ranking


class Client:
    """Thread-safe. Events are sent in the background, and resent until the service responds."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        api_key: str | None = None,
        *,
        batch_size: int = 1000,
        linger: float = 0.2,
        buffer_bytes: int = 32 << 20,
        timeout: float = 10,
    ) -> None:
        """A batch waits up to `linger` seconds to reach `batch_size` events.

        `buffer_bytes` bounds the unconfirmed events. `timeout` bounds each blocking call, in seconds.
        """
        if batch_size < 1 or buffer_bytes < 1:
            raise ValueError(f"{batch_size=} and {buffer_bytes=} must both be at least 1")
        self._transport = HttpTransport(url, api_key, timeout)
        self._timeout, self._pid = timeout, os.getpid()
        self._outbox = Outbox(self._post_batch, batch_size, linger, buffer_bytes)
        atexit.register(self.close)

    def send(self, event: Event) -> None:
        """Queue an event, with an id and a timestamp if it has none, so that a resend counts once.

        Raises BufferFull if the buffer is still full after the timeout.
        """
        if os.getpid() != self._pid:
            raise UnbaitError("the sending thread does not survive a fork: create a client in each process")
        fields = {name: value for name, value in event.items() if value not in (None, "")}
        if fields.get("event") == "ranking" and "ranking" in fields:  # Clicks refer to this id.
            fields.setdefault("id", fields["ranking"])
        fields = {"id": secrets.token_hex(16), "timestamp": time.time()} | fields
        self._outbox.put(msgspec.json.encode(fields), self._timeout)

    def item(self, item: str, /, **fields: Any) -> None:
        """Create `item`, or update the given `fields`."""
        self.send({"event": "item", "item": item, "fields": fields})

    def shown(
        self,
        ranking: Ranking,
        user: str | None = None,
        n: int | None = None,
        *,
        session: str | None = None,
        context: Context | None = None,
    ) -> None:
        """Report that `ranking`, or its first `n` items, was shown to `user` or `session`.

        `context` defaults to that of the ranking's request.
        """
        items = [
            {"id": entry.item, "headline": entry.headline} if entry.headline else entry.item
            for entry in ranking.items[:n]
        ]
        self.send(
            {
                "event": "ranking",
                "id": ranking.id,
                "feed": ranking.feed,
                "user": user,
                "session": session,
                "items": items,
                "context": dict(context or ranking.context or {}) or None,
            }
        )

    def interaction(
        self,
        type: str,
        item: str,
        ranking: Ranking | None = None,
        user: str | None = None,
        seconds: float | None = None,
        *,
        session: str | None = None,
        feed: str | None = None,
    ) -> None:
        """Report a click, a like, a dwell of `seconds`, or another type. `feed` defaults to the ranking's."""
        source = {"ranking": ranking.id, "feed": feed or ranking.feed} if ranking else {"feed": feed}
        self.send(
            {
                "event": "interaction",
                "type": type,
                "item": item,
                "user": user,
                "session": session,
                "seconds": seconds,
                **source,
            }
        )

    def feed(
        self,
        feed: str = "default",
        n: int = 10,
        user: str | None = "",
        explore: bool = True,
        *,
        session: str | None = None,
        context: Context | None = None,
        exclude: Iterable[str] = (),
        item: str | None = None,
        fields: Iterable[str] = (),
    ) -> Ranking:
        """Return the top `n` items of `feed`. There is no retry: a page should fall back, not wait.

        `item` asks for the items related to it, and `fields` names the item fields that each entry gets.
        """
        field_names = _list_names(fields)
        query: QueryParameters = {
            "n": n,
            "user": user,
            "session": session,
            "explore": explore,
            "context": [f"{name}:{_format_context_value(value)}" for name, value in (context or {}).items()],
            "exclude": _list_names(exclude),
            "item": item,
            "fields": field_names,
        }
        reply = self._request_list("GET", f"/feeds/{quote(feed, safe='')}", params=query)
        return _build_ranking(reply, context, field_names)

    def rank(
        self,
        items: Sequence[str],
        feed: str = "default",
        user: str | None = "",
        explore: bool = True,
        *,
        session: str | None = None,
        context: Context | None = None,
        exclude: Iterable[str] = (),
        item: str | None = None,
        fields: Iterable[str] = (),
    ) -> Ranking:
        """Return `items` in ranked order. A feed with no events yet is ranked like `default`."""
        query = {"explore": explore, "keep_feed": True}
        field_names = _list_names(fields)
        body = {
            "user": user,
            "session": session,
            "items": [{"id": candidate} for candidate in items],
            "context": dict(context or {}),
            "exclude": _list_names(exclude),
            "item": item,
            "fields": field_names,
        }
        reply = self._request_list("POST", f"/rank/{quote(feed, safe='')}", params=query, json=body)
        return _build_ranking(reply, context, field_names)

    def flush(self, timeout: float | None = None) -> None:
        """Wait up to `timeout` seconds until the events queued so far are durably in the log.

        Raises Undelivered with those that the service rejected, or Unavailable if some are pending.
        """
        is_flushed = self._outbox.flush(self._timeout if timeout is None else timeout)
        self._raise_failures()
        if not is_flushed:
            raise Unavailable(f"events are still pending: {self._outbox.last_error}")

    def close(self, timeout: float | None = None) -> None:
        """Flush and stop. Raises Undelivered with every event that was not confirmed."""
        atexit.unregister(self.close)
        if os.getpid() == self._pid:
            self._outbox.flush(self._timeout if timeout is None else timeout)
            self._outbox.close()
            self._transport.close()
            self._raise_failures()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _raise_failures(self) -> None:
        if failures := self._outbox.pop_failures():
            raise Undelivered(failures)

    def _request_list(self, method: str, path: str, params: QueryParameters, json: object = None) -> Any:
        return self._transport.request_json(method, path, required_key="items", params=params, json=json)

    def _post_batch(self, batch: list[bytes]) -> dict[int, str]:
        reply = self._transport.request_json(
            "POST", "/feedback?lines=true", required_key="rejected", content=b"\n".join(batch)
        )
        return {reject["index"]: reject["reason"] for reject in reply["rejected"]}


def _list_names(names: Iterable[str]) -> list[str]:
    """A single string is one name, not a sequence of characters."""
    return [names] if isinstance(names, str) else list(names)


def _format_context_value(value: object) -> str:
    """A number or a boolean gets the text that it has in an event."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _build_ranking(reply: Any, context: Context | None, field_names: list[str]) -> Ranking:
    if field_names:
        names = [name.strip() for names in field_names for name in names.split(",")]
        for entry in reply["items"]:
            entry["fields"] = {name: entry.get(name) for name in names}
    return msgspec.structs.replace(msgspec.convert(reply, Ranking), context=context)
