"""Checks a running service through /readyz and /status."""

from collections.abc import Iterator

from unbait.client import Unavailable
from unbait.client.transport import HttpTransport
from unbait.service.config.settings import Settings, reveal_secret

from .finding import Finding
from .sample import NO_EXPOSURES_FIX

_TIMEOUT_SECONDS = 15


def check_service(settings: Settings) -> Iterator[Finding]:
    """Check the readiness and the event totals of the service that `settings` addresses."""
    address = settings.redacted_service_url
    try:
        with HttpTransport(
            settings.service_url, reveal_secret(settings.api_key), _TIMEOUT_SECONDS
        ) as transport:
            readiness, reply = transport.request("GET", "/readyz"), transport.request("GET", "/status")
        status = reply.body if readiness.body is not None else None
    except Unavailable, ValueError:
        status = None
    if status is None:
        # Without --url this may be a check before the first start.
        finding, fix = f"unbait does not respond at {address}.", "Start `unbait serve`, or give its --url."
        yield Finding("problem" if settings.url else "note", "service", finding, fix)
        return
    if readiness.is_success:
        yield Finding("ok", "service", f"{address} is ready.")
    else:
        fix = "Remove that cause; the daemon then resumes automatically."
        yield Finding("problem", "service", f"{address} is not ready: {readiness.message}", fix)
    if reply.status_code in (401, 403):
        yield Finding(
            "note", "counts", f"/status: {status.get('message')}.", "Give --api-key with read scope."
        )
    if "totals" not in status:
        return
    events, totals = status["events"], status["totals"]
    if totals["clicks"] and not totals["exposures"]:
        finding = f"The service has {totals['clicks']:,} clicks and no exposures."
        yield Finding("problem", "counts", finding, NO_EXPOSURES_FIX)
    if events["rejected"]:
        finding = f"The service has rejected {events['rejected']:,} records."
        yield Finding("note", "counts", finding, "Run `unbait rejects` for the reasons.")
    if events["missed"]:
        finding = f"The log dropped {events['missed']:,} records before they were counted."
        yield Finding("note", "counts", finding, "Lengthen the topic's retention, or add consumers.")
    if truncated := status.get("truncated"):
        finding = f"Kafka lost {truncated:,} records after they were counted."
        fix = "Replicate the topic, with min.insync.replicas=2 and no unclean leader election."
        yield Finding("note", "counts", finding, fix)
