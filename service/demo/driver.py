"""Replays the simulated news site against the service in real time, and prints progress reports."""

import asyncio
import math
import threading
import time
from itertools import groupby

from unbait.client import Unavailable
from unbait.client.transport import HttpTransport, QueryParameters
from unbait.evaluation.simulation.catalog import SimulatedCatalog
from unbait.evaluation.simulation.episode import simulate_batch
from unbait.evaluation.simulation.policies.http import HttpPolicy
from unbait.evaluation.simulation.sites.news import TICK_SECONDS, build_news_site
from unbait.service.config.settings import Settings, reveal_secret
from unbait.stream.events.schema import RankingEntry

_REQUEST_TIMEOUT_SECONDS = 60
_SHUTDOWN_TIMEOUT_SECONDS = 5
_REPORT_INTERVAL_SECONDS = 20
_REPORT_LENGTH = 5


async def run_demo(settings: Settings, seconds: float | None, seed: int) -> None:
    """Send the traffic of the site for `seed` to the service, for `seconds` or, if None, until cancelled."""
    api_key = reveal_secret(settings.admin_keys[-1]) if settings.admin_keys else None
    duration, stop_event = math.inf if seconds is None else seconds, threading.Event()
    try:
        # The transport blocks, and this event loop also runs the server that it calls.
        await asyncio.to_thread(
            _replay_traffic, settings.service_url, api_key, duration, abs(seed), stop_event
        )
    except Unavailable:
        # During shutdown the server refuses connections before it cancels this task. That is not an error.
        await asyncio.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
        raise
    finally:
        stop_event.set()


def _replay_traffic(
    url: str, api_key: str | None, duration: float, seed: int, stop_event: threading.Event
) -> None:
    site = build_news_site(seed)
    with HttpTransport(url, api_key, _REQUEST_TIMEOUT_SECONDS, trust_env=False) as transport:
        policy = HttpPolicy(site, transport, wait_for_counts=False)
        policy.begin_batch(next(site.generate_batches()))  # Publishes the initial stories.
        print(f"\nThe dashboard is at {url}/  (Ctrl-C stops the demo)", flush=True)
        start_time = last_report_time = time.monotonic()
        for _, tick_batches in groupby(site.generate_batches(), key=lambda batch: batch.timestamps[0]):
            for batch in tick_batches:
                simulate_batch(policy, batch)
            if time.monotonic() - start_time >= duration:
                break
            if time.monotonic() - last_report_time >= _REPORT_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                _print_report(transport, site.catalog)
            if stop_event.wait(TICK_SECONDS - (time.monotonic() - start_time) % TICK_SECONDS):
                return
        policy.flush_signals()
        _print_report(transport, site.catalog)


def _print_report(transport: HttpTransport, catalog: SimulatedCatalog) -> None:
    status = transport.request_json("GET", "/status")
    totals = "{exposures:,} exposures, {clicks:,} clicks, {satisfied:,} satisfied".format(**status["totals"])
    model = f"model {status['model']['version']}" if status["model"] else "no model yet"
    lines = ["", f"{totals}; {model}"]
    for heading, order in (("By click rate", "ctr"), ("By unbait", "score")):
        params: QueryParameters = {"n": _REPORT_LENGTH, "by": order, "explore": False}
        items = transport.request_json("GET", "/feeds/default", params=params)["items"]
        entries = [RankingEntry(item["item"], headline=item["title"]) for item in items]
        is_bait = catalog.get_bait_mask(catalog.resolve_entries([entries], len(entries)))[0]
        lines.append(f"{heading}:")
        for entry, entry_is_bait in zip(entries, is_bait, strict=True):
            lines.append(f"  {'[bait]' if entry_is_bait else '      '} {entry.headline or entry.id}")
    print("\n".join(lines), flush=True)
