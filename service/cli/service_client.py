"""Calls a running service on behalf of a command, and turns each failure into a UserError."""

from collections.abc import Collection, Mapping
from typing import Any

from unbait.client import Unavailable
from unbait.client.transport import HttpTransport, RetryPolicy
from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError

_CONNECT_TIMEOUT_SECONDS = 5
_RETRY_POLICY = RetryPolicy(statuses=(429,), timeout=120)  # 429 means that nothing was written


class ServiceClient:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.redacted_service_url
        api_key = reveal_secret(settings.api_key)
        try:
            # No read timeout: the response to POST /train waits for the training.
            self._transport = HttpTransport(
                settings.service_url, api_key, None, connect_timeout=_CONNECT_TIMEOUT_SECONDS
            )
        except ValueError as error:
            raise UserError(f"--url: {error}") from None

    def request_json(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, int] | None = None,
        content: bytes | None = None,
        allowed_statuses: Collection[int] = (),
    ) -> dict[str, Any]:
        """The response's JSON object. An error status raises UserError unless it is in `allowed_statuses`."""
        try:
            reply = self._transport.request(method, path, params=params, content=content, retry=_RETRY_POLICY)
        except Unavailable as error:
            raise UserError(
                f"no response from {self._url} ({error.__cause__}): start `unbait serve`, or give --url"
            ) from None
        if reply.body is None:
            raise UserError(f"the response from {self._url} is not unbait's JSON: check --url")
        if reply.status_code == 401:
            raise UserError(f"{self._url} responded with 401: give a valid key with --api-key")
        if not reply.is_success and reply.status_code not in allowed_statuses:
            raise UserError(f"{self._url} responded with {reply.status_code}: {reply.message}")
        return reply.body
