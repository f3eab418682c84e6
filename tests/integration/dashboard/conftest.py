"""Headless Chromium. Each test module provides its own `daemon` fixture."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.editorial import FeedFixture

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require_program):
    """Module-scoped, because Playwright's event loop would break `asyncio.run` in other modules' tests."""
    executable = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        # Over plain HTTP, a host name other than localhost gets no Sec-Fetch-Site header.
        arguments = ["--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture
def feed_fixture(daemon):
    """A new feed with the items a to f, best first."""
    yield (fixture := FeedFixture(daemon).publish_six_items())
    # Visibility overrides are listed in every feed, so they would appear in later tests.
    for entry in daemon.get_json("/audit/controls", feed=fixture.feed)["items"]:
        name = entry["item"].removeprefix(fixture.get_item_id(""))
        fixture.patch_controls(name, hidden=False, expires=None).raise_for_status()


@pytest.fixture
def open_page(browser, daemon):
    """A function that opens a view in a new page. `api_key` defaults to the daemon's admin key, if any.

    The test fails on a script error, a Content Security Policy violation or a request to another origin.
    """
    context = browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
    errors = []

    admin_key = daemon.settings.get("admin_keys")

    def open_page(route, api_key=admin_key, url=daemon.url):
        def check_request(request):
            if not request.url.startswith((url, "data:")):
                errors.append(request.url)

        def check_console(message):
            if "Content Security" in message.text:
                errors.append(message.text)

        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", check_console)
        page.on("request", check_request)
        if api_key:
            page.add_init_script(f"sessionStorage.setItem('unbait-key', '{api_key}')")
        page.goto(f"{url}/#/{route}")
        return page

    yield open_page
    context.close()
    assert not errors
