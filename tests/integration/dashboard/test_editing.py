"""Editors' changes in Chromium: double-clicks, concurrent editors, slow requests and a reverse proxy."""

import json

import pytest
from playwright.sync_api import expect

from tests.integration.dashboard.locators import get_button
from tests.support.daemon import Daemon
from tests.support.events import make_impression, make_item
from tests.support.reverse_proxy import run_reverse_proxy
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("editing")) as daemon:
        yield daemon


@pytest.fixture
def open_view(open_page, feed_fixture):
    """A function that opens `view` for the test's feed and its item `name`."""

    def open_view(view, name="a", **options):
        return open_page(f"{view}?feed={feed_fixture.feed}&item={feed_fixture.get_item_id(name)}", **options)

    return open_view


def get_rules(feed_fixture):
    return feed_fixture.daemon.get_json(f"{feed_fixture.path}/rules")


def click_twice(page, button, wait):
    """The second click comes after `wait`, at the same coordinates, and is not part of a double-click."""
    expect(button).to_be_visible()
    box = button.bounding_box()
    point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*point)
    wait()
    page.mouse.click(*point)


def defer_requests(page, pattern, method):
    """Returns the list that collects the matching requests' routes, until the test continues them."""
    routes = []
    page.route(
        pattern, lambda route: routes.append(route) if route.request.method == method else route.continue_()
    )
    return routes


def wait_for_routes(page, routes, count):
    wait_until(lambda: page.evaluate("0") or len(routes) == count)  # evaluate runs Playwright's event loop


def submit_form(page, name, button, **values):
    form = page.get_by_role("form", name=name)
    for field, value in values.items():
        form.locator(f"[name={field}]").fill(value)
    get_button(form, button).click()


def test_second_click_on_clear_changes_no_other_control(feed_fixture, open_view):
    feed_fixture.patch_controls("a", pin=1)
    feed_fixture.patch_controls("b", pin=2, hidden=True, expires="2999-01-01")
    feed_fixture.patch_controls("c", hidden=True)
    feed_fixture.patch_controls("d", hidden=True)
    page = open_view("controls")
    for label, badge in (("Clear Story a", "Pinned to 1"), ("Clear Story b", "Pinned to 2")):
        click_twice(page, get_button(page, label), expect(page.get_by_text(badge, exact=True)).to_be_hidden)
    get_button(page, "Unhide Story d").dblclick(delay=150)
    expect(get_button(page, "Unhide Story d")).to_be_hidden()
    changes = [
        (entry["title"], entry["control"]) for entry in feed_fixture.daemon.get_json("/audit", n=4)["entries"]
    ]
    assert changes == [("Story d", "hidden"), ("Story b", "pin"), ("Story a", "pin"), ("Story d", "hidden")]
    assert feed_fixture.get_order() == "adef"


def test_second_click_removes_no_other_filter_or_headline(feed_fixture, open_view):
    feed_fixture.patch_rules(filters=["words!=1", "words!=2"])
    feed_fixture.daemon.send_events(
        make_item(feed_fixture.get_item_id("a"), headlines=["One", "Two", "Three"])
    )
    page = open_view("controls")
    button = get_button(page, "Remove words is not 1")
    click_twice(page, button, expect(button).to_be_hidden)
    page.goto(page.url.replace("#/controls", "#/item"))
    get_button(page, "Edit headlines").click()
    get_button(page, "Remove headline 1").dblclick(delay=50)
    expect(page.locator(".headline-inputs input")).to_have_count(2)
    assert get_rules(feed_fixture)["filters"] == ["words!=2"]


def test_concurrent_rule_changes_all_apply_or_conflict(feed_fixture, open_view):
    feed_fixture.patch_rules(filters=["words!=1", "words!=2"])
    page = open_view("controls")
    routes = defer_requests(page, "**/rules", "PATCH")
    get_button(page, "Remove words is not 1").click()
    get_button(page, "Remove words is not 2").click()
    submit_form(page, "Filters", "Add filter", field="tags", value="x")
    submit_form(page, "Caps", "Add cap", field="category", maxItems="2")
    submit_form(page, "Caps", "Add cap", field="author", maxItems="1")
    wait_for_routes(page, routes, 5)
    feed_fixture.patch_rules(filters=["words!=1", "words!=2", "words!=3"], caps={"author": 3})
    for route in routes:
        route.continue_()
        route.request.response()
    assert get_rules(feed_fixture)["filters"] == ["words!=3", "tags=x"]
    assert get_rules(feed_fixture)["caps"] == {"author": 3, "category": 2}
    expect(page.get_by_role("alert")).to_contain_text("someone else has changed the cap on 'author'")


def test_concurrent_headline_is_reported_and_merged(feed_fixture, open_view):
    feed_fixture.daemon.send_events(make_item(feed_fixture.get_item_id("a"), headlines=["One", "Two"]))
    page = open_view("item")
    get_button(page, "Edit headlines").click()
    get_button(page, "Add a headline").click()
    page.get_by_role("textbox", name="Headline 3").fill("Mine")
    feed_fixture.daemon.http.put(
        f"{feed_fixture.get_item_path('a')}/headlines", json={"headlines": ["One", "Theirs"]}
    )
    get_button(page, "Run the test").click()
    expect(page.get_by_role("alert")).to_contain_text("someone else has changed the headlines")
    get_button(page, "Run the test").click()
    expect(page.locator(".headline-results .item-summary > b")).to_have_text(["One", "Mine", "Theirs"])


def test_concurrent_control_is_reported_before_it_is_replaced(feed_fixture, open_view):
    page = open_view("item")
    page.get_by_label("Expire at").fill("2999-01-01T12:00")
    feed_fixture.patch_controls("a", expires="2020-01-01")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("someone else has changed this item (Set to expire")
    assert feed_fixture.get_order() == "bcdef"
    get_button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("Readers get it now")
    assert feed_fixture.get_order() == "abcdef"


def test_page_explains_why_saved_change_is_not_served(feed_fixture, open_view):
    feed_fixture.patch_rules(filters=["category=arts"])
    page = open_view("item")
    page.get_by_label("Pin to place").fill("1")
    get_button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("the feed's filter category=arts leaves it out")

    page.route("**/headlines", lambda route: route.fulfill(response=route.fetch(), status=202))
    get_button(page, "Test headlines").click()
    get_button(page, "Keep this headline").click()
    expect(page.get_by_role("status")).to_contain_text("not served yet")
    page.get_by_role("link", name="Controls").click()
    expect(page.get_by_role("region", name="Steered items")).to_contain_text("Not served: the feed's filter")


@pytest.mark.parametrize("host", ["127.0.0.1", "editors.test"])
def test_dashboard_works_behind_a_proxy_that_rewrites_host(feed_fixture, open_view, host):
    with (
        run_reverse_proxy(feed_fixture.daemon.port) as port,
        run_reverse_proxy(feed_fixture.daemon.port) as other_port,
    ):
        url = f"http://{host}:{port}/unbait"
        page = open_view("item", "f", url=url)
        page.get_by_label("Pin to place").fill("1")
        get_button(page, "Save").click()
        expect(page.get_by_role("status")).to_contain_text("Readers get it now")
        assert feed_fixture.get_order() == "fabcde"

        page = page.context.new_page()  # Its cross-origin requests are intended.
        page.goto(f"http://{host}:{other_port}/")
        outcomes = page.evaluate(
            """async ([url, body]) => {
              const variants = [{ mode: "no-cors" }, {}, { headers: { "X-Requested-With": "unbait" } }];
              const sent = variants.map((init) => fetch(url, { method: "POST", body, ...init }));
              return (await Promise.allSettled(sent)).slice(1).map(({ status }) => status);
            }""",
            [
                f"{url}/feedback",
                json.dumps(make_impression(feed_fixture.get_item_id("a"), feed=feed_fixture.feed)),
            ],
        )
    feed_fixture.daemon.send_events()
    assert outcomes == ["rejected", "rejected"]
    assert (
        feed_fixture.daemon.get_item(feed_fixture.get_item_id("a"), feed_fixture.feed)["exposures"] == 20_000
    )
