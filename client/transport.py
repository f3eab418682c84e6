"""The HTTP layer of the Python client, the commands, the doctor and the simulator."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import httpx
from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_delay, stop_never

from .errors import Refused, Unavailable

type QueryParameters = Mapping[str, str | int | float | bool | Sequence[str] | None]

_TRANSIENT_CLIENT_ERRORS = (408, 429)
_DEFAULT_RETRY_AFTER_SECONDS = 1


class RetryPolicy(NamedTuple):
    """Repeats a request, after its `Retry-After` delay, while the status code is one of `statuses`."""

    statuses: Collection[int]
    timeout: float | None = None
    """Seconds after which the last reply is returned. None retries without limit."""


class HttpReply(NamedTuple):
    status_code: int
    body: dict[str, Any] | None
    """The JSON object, or None if the body is not one."""
    retry_after: int | None
    """The `Retry-After` header, in seconds."""

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status_code)

    @property
    def message(self) -> str | None:
        """The `message` of an error reply."""
        return (self.body or {}).get("message")


class HttpTransport:
    """A connection pool for one service. Threads may share it."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float | None,
        *,
        connect_timeout: float | None = None,
        trust_env: bool = True,
    ) -> None:
        """`timeout` is in seconds, or None for no limit, and is the default of `connect_timeout`.

        `trust_env=False` ignores proxy variables. Raises ValueError if `url` is invalid.
        """
        try:
            base_url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ValueError(f"the URL is invalid: {error}") from None
        if base_url.scheme not in ("http", "https"):
            raise ValueError("the URL must begin with http:// or https://")
        self._client = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=timeout if connect_timeout is None else connect_timeout),
            trust_env=trust_env,
        )

    def request(
        self,
        method: str,
        path: str,
        *,
        params: QueryParameters | None = None,
        content: bytes | None = None,
        json: object = None,
        retry: RetryPolicy | None = None,
    ) -> HttpReply:
        """Return the reply, whatever its status code. Raises Unavailable if there is no response."""
        send = partial(self._send, method, path, params, content, json)
        return send() if retry is None else _create_retry_loop(retry)(send)

    def request_json(
        self,
        method: str,
        path: str,
        *,
        required_key: str | None = None,
        params: QueryParameters | None = None,
        content: bytes | None = None,
        json: object = None,
        retry: RetryPolicy | None = None,
    ) -> dict[str, Any]:
        """Return the reply's JSON object.

        Raises Unavailable for a transient failure: no response, 408, 429 or 5xx. Raises Refused if the
        object lacks `required_key`, or, without `required_key`, if the status code is not 2xx.
        """
        reply = self.request(method, path, params=params, content=content, json=json, retry=retry)
        message = f"{reply.status_code}: {reply.message or 'the reply is not from unbait'}"
        if reply.status_code in _TRANSIENT_CLIENT_ERRORS or httpx.codes.is_server_error(reply.status_code):
            raise Unavailable(message, reply.retry_after or 0)
        if reply.body is None or not (required_key in reply.body if required_key else reply.is_success):
            raise Refused(message)
        return reply.body

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(
        self, method: str, path: str, params: QueryParameters | None, content: bytes | None, json: object
    ) -> HttpReply:
        try:
            response = self._client.request(method, path, params=params, content=content, json=json)
        except httpx.RequestError as error:
            raise Unavailable(f"no response from the service: {error!r}") from error
        try:
            body = response.json()
        except ValueError:
            body = None
        retry_after = response.headers.get("Retry-After", "")
        return HttpReply(
            response.status_code,
            body if isinstance(body, dict) else None,
            int(retry_after) if retry_after.isdecimal() else None,
        )


def _create_retry_loop(policy: RetryPolicy) -> Retrying:
    def get_delay(state: RetryCallState) -> float:
        retry_after = _get_reply(state).retry_after
        return _DEFAULT_RETRY_AFTER_SECONDS if retry_after is None else retry_after

    return Retrying(
        retry=retry_if_result(lambda reply: reply.status_code in policy.statuses),
        wait=get_delay,
        stop=stop_never if policy.timeout is None else stop_after_delay(policy.timeout),
        retry_error_callback=_get_reply,
    )


def _get_reply(state: RetryCallState) -> HttpReply:
    assert state.outcome is not None
    reply: HttpReply = state.outcome.result()
    return reply
