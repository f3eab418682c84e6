"""The dashboard's views in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.integration.dashboard.locators import click_button, get_card
from tests.support.daemon import Daemon
from tests.support.editorial import KEYS, FeedFixture
from tests.support.events import generate_events, make_counts, make_interaction, make_item, make_ranking
from tests.support.waiting import wait_until

MARKUP = '<img src=x onerror="window.hit=1"><script>window.hit=1</script>'
COUNT_FETCHES_SCRIPT = """() => {
  const originalFetch = fetch;
  window.fetchCount = 0;
  window.fetch = (...args) => (window.fetchCount++, originalFetch(...args));
}"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("dashboard"), holdout=0.3, **KEYS) as daemon:
        yield daemon


def get_score_card(page):
    return get_card(page, "unbait's ranking")


def expect_order(card, names):
    expect(card.locator("li .item-link")).to_have_text([f"Story {name}" for name in names])


def get_chart_series(card):
    """Returns the data of each series in the card's chart."""
    canvas = card.locator("canvas")
    script = "canvas => Chart.getChart(canvas)?.data.datasets.map(set => set.data)"
    return wait_until(lambda: canvas.evaluate(script))


def test_ranking_view_updates_live_and_demotes_bait(feed_fixture, open_page):
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    expect_order(get_score_card(page), "abcdef")
    feed_fixture.publish_items(
        feed_fixture.make_item_events("x", 20_000, 9000, 100), feed_fixture.make_item_events("t", 120, 18, 9)
    )
    ctr_rows = get_card(page, "Click-rate order").locator("li")
    expect(ctr_rows.first).to_contain_text(re.compile("new.*Story xBaitNo. 8 in unbait"))
    expect(get_score_card(page).locator("li").last).to_contain_text("Story x")
    expect(ctr_rows.nth(1).get_by_role("img", name="Down 1 in the last")).to_be_visible()
    low_data_row = ctr_rows.filter(has_text="Story t")
    expect(low_data_row).to_contain_text("needs about 430 more exposures")
    expect(
        low_data_row.get_by_role("img", name="Click rate 15%, likely between 9.7% and 22%")
    ).to_be_visible()
    expect(page.get_by_role("group", name="Bait, by click rate")).to_contain_text("1 of 8")


def test_search_feed_selector_and_page_size(feed_fixture, daemon, open_page):
    other_feed = FeedFixture(daemon)
    other_feed.publish_items(
        *(other_feed.make_item_events(f"n{n}", headlines=["One", "Two"]) for n in range(12))
    )
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    page.get_by_label("Search").fill(f"STORY {feed_fixture.get_item_id('d')}")
    expect_order(get_score_card(page), "d")
    expect(get_score_card(page).locator(".rank")).to_have_text("4")
    page.get_by_label("Search").fill("no such words")
    expect(get_score_card(page)).to_contain_text("Nothing matches")
    feed_fixture.daemon.send_events(make_item(feed_fixture.get_item_id("d"), title="Words, no such"))
    expect(get_score_card(page).locator(".item-link")).to_have_text("Words, no such")
    feed_fixture.daemon.send_events(make_item(feed_fixture.get_item_id("d"), title="Story d"))
    page.get_by_label("Search").fill("")
    expect_order(get_score_card(page), "abcdef")
    page.get_by_label("Feed", exact=True).select_option(other_feed.feed)
    expect(get_score_card(page).locator("li")).to_have_count(10)
    click_button(page, "Show the top 25")
    expect(get_score_card(page).locator("li")).to_have_count(12)
    page.get_by_role("link", name="Headlines").click()
    expect(page.locator(".headline-results")).to_have_count(10)
    click_button(page, "Show more")
    expect(page.locator(".headline-results")).to_have_count(12)


def test_user_preview_applies_click_history(feed_fixture, open_page):
    feed_fixture.patch_rules(unclicked=True)
    feed_fixture.daemon.send_events(
        make_interaction(feed_fixture.get_item_id("a"), user="previewed", feed=feed_fixture.feed)
    )
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    expect_order(get_score_card(page), "abcdef")
    page.get_by_label("Preview as user").fill("previewed")
    expect_order(get_score_card(page), "bcdef")
    expect(page.locator(".notice").first).to_contain_text("previewed")


def test_pause_stops_polling(feed_fixture, open_page):
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    expect_order(get_score_card(page), "abcdef")
    page.clock.install()
    # Pausing fetches once more.
    with page.expect_request_finished(lambda request: "overview" in request.url):
        click_button(page, "Live")

    feed_fixture.patch_controls("a", hidden=True).raise_for_status()
    page.evaluate(COUNT_FETCHES_SCRIPT)
    page.clock.run_for(10_000)
    assert page.evaluate("window.fetchCount") == 0
    expect_order(get_score_card(page), "abcdef")
    click_button(page, "Paused")
    expect_order(get_score_card(page), "bcdef")


def test_pin_by_keyboard_only(feed_fixture, open_page):
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    edit_button = get_score_card(page).get_by_role("button", name="Steer Story c")
    expect(edit_button).to_be_visible()
    for _ in range(20):
        if not edit_button.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Pin to place")).to_be_focused()
    page.keyboard.type("1")
    expect(page.get_by_role("button", name="Save")).to_be_enabled()
    page.keyboard.press("Enter")
    expect_order(get_score_card(page), "cabdef")
    expect(get_score_card(page).locator("li").first).to_contain_text("Pinned to 1")
    expect(edit_button).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_item_view_explains_rank_and_plots_time_series(feed_fixture, open_page):
    feed_fixture.publish_items(
        feed_fixture.make_item_events("x", 20_000, 9000, 100),
        [
            make_ranking(
                "r", [feed_fixture.get_item_id("a"), feed_fixture.get_item_id("x")], feed=feed_fixture.feed
            )
        ],
    )
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    get_score_card(page).get_by_role("link", name="Story x").click()
    explanation = get_card(page, "Why it ranks here")
    expect(explanation).to_contain_text("No. 7 of 7 items, and No. 1 by click rate. This is bait.")
    expect(explanation.locator("li").first).to_contain_text("satisfied less often")
    assert min(get_chart_series(explanation)[0]) < -3
    assert get_chart_series(get_card(page, "Exposures by position")) == [[1, 20_000]]
    assert [series[-1]["y"] for series in get_chart_series(get_card(page, "Place over time"))] == [7, 1]
    assert get_chart_series(get_card(page, "Rates over time"))[1][-1]["y"] == pytest.approx(0.45, abs=0.001)


def test_boost_hide_and_expiry_are_audited_and_can_be_cleared(feed_fixture, open_page):
    page = open_page(f"item?feed={feed_fixture.feed}&item={feed_fixture.get_item_id('f')}")
    page.get_by_label("Boost by a factor").fill("10")
    page.get_by_label("Your name").fill("night editor")
    page.get_by_label("Reason").fill("our own scoop")
    click_button(page, "Save")
    expect(page.locator(".page-heading")).to_contain_text("Boosted 10×")
    assert feed_fixture.get_order() == "fabcde"
    page.get_by_label("Hide from every feed").check()
    click_button(page, "Save")
    expect(get_card(page, "Why it ranks here")).to_contain_text("It is not served")
    page.goto(page.url.replace(feed_fixture.get_item_id("f"), feed_fixture.get_item_id("a")))
    expect(page.get_by_role("heading", name="Story a")).to_be_visible()
    page.get_by_label("Expire at").fill("2020-01-01T12:00")
    click_button(page, "Save")
    expect(page.locator(".page-heading")).to_contain_text("Expired Jan 1, 2020")
    assert feed_fixture.get_order() == "bcde"

    page.get_by_role("link", name="Controls").click()
    expect(get_card(page, "Audit trail").locator("tr", has_text="our own scoop")).to_contain_text(
        re.compile("Boost set to 10×Story f.*night editor, key")
    )
    click_button(get_card(page, "Steered items").locator("tr", has_text="Boosted 10×"), "Clear Story f")
    expect(get_card(page, "Steered items")).not_to_contain_text("Boosted 10×")
    assert feed_fixture.get_order() == "bcde"
    click_button(get_card(page, "Steered items").locator("tr", has_text="Story f").first, "Unhide Story f")
    wait_until(lambda: feed_fixture.get_order() == "bcdef")


def test_rejected_change_shows_error_message(feed_fixture, open_page):
    feed_fixture.patch_controls("a", pin=1)
    page = open_page(f"item?feed={feed_fixture.feed}&item={feed_fixture.get_item_id('b')}")
    page.get_by_label("Pin to place").fill("1")
    click_button(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("position 1 is taken")


def test_feed_rules_can_be_added_and_removed(feed_fixture, open_page):
    page = open_page(f"controls?feed={feed_fixture.feed}")
    filters, caps = page.get_by_role("form", name="Filters"), page.get_by_role("form", name="Caps")
    filters.get_by_label("Field").fill("words")
    filters.get_by_label("Test").select_option("is at least")
    filters.get_by_label("Value").fill("100")
    click_button(filters, "Add filter")
    caps.get_by_label("Most items").fill("1")
    caps.get_by_label("Field").fill("category")
    click_button(caps, "Add cap")
    expect(page.locator(".chip")).to_have_count(2)
    assert feed_fixture.get_order() == "bd"
    click_button(page, "Remove words is at least 100")
    click_button(page, "Remove at most 1 per category")
    page.get_by_role("form", name="Age limit").get_by_label("Hours").fill("36")
    click_button(page, "Set limit")
    click_button(page, "Remove items over 36 hours old left out")
    page.get_by_label("Leave out what a user has already clicked").click()
    wait_until(
        lambda: (
            feed_fixture.daemon.get_json(f"{feed_fixture.path}/rules")
            == {"filters": [], "caps": {}, "unclicked": True}
        )
    )


def test_bait_view_lists_plots_and_exports(feed_fixture, open_page):
    page = open_page(f"bait?feed={feed_fixture.feed}")
    expect(get_card(page, "Bait")).to_contain_text("No bait found")
    headline_test_item = feed_fixture.make_item_events("z", 20_000, 9000, 100, headlines=["Honest", "Catchy"])
    feed_fixture.publish_items(
        feed_fixture.make_item_events("x", 20_000, 9000, 100),
        feed_fixture.make_item_events("y", 20_000, 500, 480),
        headline_test_item,
    )
    expect(get_card(page, "Bait").locator(".item-link")).to_have_text(["Story x"])
    expect(get_card(page, "Held back by a weak headline").locator(".item-link").last).to_have_text("Story y")
    plot = get_card(page, "Pull against satisfaction")
    [bait] = wait_until(lambda: get_chart_series(plot)[0])
    assert bait["x"] > 1.5 and bait["y"] < 0.02
    with page.expect_download() as download:
        click_button(page, "Export CSV")
    assert "Story x,bait" in download.value.path().read_text()
    get_point_script = "canvas => (({x, y}) => ({x, y}))(Chart.getChart(canvas).getDatasetMeta(0).data[0])"
    plot.locator("canvas").click(position=plot.locator("canvas").evaluate(get_point_script))
    expect(page.get_by_role("heading", name="Story x")).to_be_visible()


def test_headline_test_can_be_started_by_keyboard_and_ended_on_winner(feed_fixture, open_page):
    page = open_page(f"item?feed={feed_fixture.feed}&item={feed_fixture.get_item_id('c')}")
    page.get_by_role("button", name="Test headlines").press("Enter")
    expect(page.get_by_role("textbox", name="Headline 2")).to_be_focused()
    page.keyboard.type("Shocking")
    expect(page.get_by_role("button", name="Run the test")).to_be_visible()
    page.keyboard.press("Enter")
    expect(get_card(page, "Headline test")).to_contain_text("No exposure has named")
    expect(page.get_by_role("button", name="Edit headlines")).to_be_focused()

    page.get_by_role("navigation").get_by_role("link", name="Headlines").click()
    honest, catchy = (page.locator(".headline-results li", has_text=text) for text in ("Story c", "Shocking"))
    feed_fixture.send_headline_counts("c", {"Story c": (40, 4, 2), "Shocking": (40, 12, 3)})
    expect(catchy).to_contain_text("Leading")
    expect(page.locator("main")).to_contain_text("Too early to call")
    feed_fixture.send_headline_counts("c", {"Story c": (1960, 196, 158), "Shocking": (1960, 588, 37)})
    expect(honest).to_contain_text(re.compile("Clear leader2,000 exposures10% click.*>99%chance best"))
    expect(catchy.get_by_role("img", name="per exposure 2.0%, likely between 1.5% and 2.7%")).to_be_visible()

    click_button(page, "Keep Story c")
    page.get_by_label("Reason").fill("honesty pays")
    click_button(page, "Keep this headline")
    expect(page.locator("main")).to_contain_text("No test is running")
    assert feed_fixture.daemon.get_json(feed_fixture.get_item_path("c"))["title"] == "Story c"
    page.get_by_role("link", name="Controls").click()
    expect(get_card(page, "Audit trail").locator("tr", has_text="honesty pays")).to_contain_text(
        "set to “Story c”"
    )


def test_headline_variants_can_be_searched_edited_and_removed(feed_fixture, open_page):
    feed_fixture.daemon.send_events(
        make_item(feed_fixture.get_item_id("c"), headlines=["First", "Second", "Third"])
    )
    feed_fixture.send_headline_counts("c", {"Second": (1000, 300, 200), "First": (1000, 100, 20)})
    page = open_page(f"ranking?feed={feed_fixture.feed}&q=third")
    expect(get_score_card(page).locator("li")).to_contain_text(["SecondHeadline test"])
    get_score_card(page).get_by_role("link", name="Second").click()
    click_button(page, "Edit headlines")
    click_button(page, "Remove headline 1")
    page.get_by_role("textbox", name="Headline 2").fill("Third, reworded")
    click_button(page, "Add a headline")
    expect(page.get_by_role("textbox", name="Headline 3")).to_be_focused()
    page.keyboard.type("Fourth")
    click_button(page, "Run the test")
    expect(page.locator(".headline-results .item-summary > b")).to_have_text(
        ["Second", "Third, reworded", "Fourth"]
    )
    expect(page.locator(".headline-results li").first).to_contain_text("1,000 exposures")

    click_button(page, "Edit headlines")
    for _ in range(3):
        click_button(page, "Remove headline 1")
    click_button(page, "Use the title")
    expect(page.get_by_role("heading", level=1)).to_have_text("Story c")


def test_markup_and_special_ids_are_escaped_in_every_view(feed_fixture, open_page):
    name = "news/2026:{a} 标题?#&"
    feed_fixture.publish_items(feed_fixture.make_item_events(name, 20_000, 9000, 100, title=MARKUP))
    feed_fixture.daemon.send_events(
        make_item(feed_fixture.get_item_id("b"), headlines=[f"{MARKUP}!", "Plain"])
    )
    feed_fixture.patch_controls(name, pin=1, note=MARKUP, editor=MARKUP)
    feed_fixture.daemon.http.post("/feedback", params={"wait": True}, json={"event": MARKUP})
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    get_score_card(page).get_by_role("link", name=MARKUP, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    click_button(page, "Test headlines")
    expect(page.get_by_role("textbox", name="Headline 1")).to_have_value(MARKUP)
    click_button(page, "Close")
    card_titles = {
        "Bait": "Bait",
        "Headlines": f"{MARKUP}!",
        "Controls": "Audit trail",
        "Health": "Rejected records",
    }
    for view, title in card_titles.items():
        assert page.locator("main img, main script").count() == 0
        page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(get_card(page, title)).to_contain_text("<script>window.hit=1</script>")
    assert page.locator("main img, main script").count() == 0 and page.evaluate("window.hit") is None
    feed_fixture.patch_controls(name, pin=None)


def test_page_prompts_for_read_key_then_admin_key(feed_fixture, open_page):
    page = open_page(f"ranking?feed={feed_fixture.feed}", api_key=None)

    def enter_key(scope, key):
        scope.get_by_role("textbox", name="API key").fill(key)
        click_button(scope, "Continue")

    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    enter_key(page, KEYS["read_keys"])
    page.get_by_role("link", name="Controls").click()
    expect(get_card(page, "Audit trail")).to_contain_text("This needs an admin key")
    page.get_by_label("Leave out what a user has already clicked").click()
    enter_key(page.get_by_role("dialog"), KEYS["admin_keys"])
    expect(get_card(page, "Audit trail")).not_to_contain_text("This needs an admin key")
    assert not feed_fixture.daemon.get_json(f"{feed_fixture.path}/rules")["unclicked"]
    expect(page.get_by_label("Leave out what a user has already clicked")).not_to_be_checked()


def test_unknown_feed_item_and_view_show_errors(open_page):
    expect(open_page("ranking?feed=nowhere").get_by_role("alert")).to_contain_text(
        "there is no feed 'nowhere'"
    )
    expect(open_page("item?item=nothing").get_by_role("alert")).to_contain_text("there is no item 'nothing'")
    expect(open_page("elsewhere").locator("main")).to_contain_text("There is no such page")


def test_no_view_overflows_narrow_viewport(feed_fixture, open_page):
    feed_fixture.publish_items(feed_fixture.make_item_events("x", 20_000, 9000, 100, title="Unbroken" * 30))
    feed_fixture.daemon.send_events(
        make_item(feed_fixture.get_item_id("b"), headlines=["Unbroken" * 30, "Short"])
    )
    feed_fixture.patch_controls("x", boost=2)
    page = open_page(f"ranking?feed={feed_fixture.feed}")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(get_card(page, "Click-rate order")).to_be_hidden()
    click_button(page, "Click-rate order")
    expect(get_card(page, "Click-rate order")).to_be_visible()
    for view in ("ranking", "bait", "headlines", "controls", "health", "item"):
        page.goto(
            f"{feed_fixture.daemon.url}/#/{view}?feed={feed_fixture.feed}&item={feed_fixture.get_item_id('x')}"
        )
        expect(page).to_have_title(re.compile(view, re.IGNORECASE))
        expect(page.locator("[aria-busy]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view


def test_empty_states_and_recovery_after_lost_connection(start_daemon, open_page):
    new_daemon = start_daemon()
    page = open_page("health", api_key=None, url=new_daemon.url)
    for text in (
        "No traffic",
        "No holdout is running",
        "Not learned yet",
        "No model yet",
        "No rejected records",
    ):
        expect(page.locator("main")).to_contain_text(text)
    for view, text in (
        ("Bait", "Nothing to plot"),
        ("Headlines", "No test is running"),
        ("Controls", "No changes yet"),
        ("Ranking", "No items to rank"),
    ):
        page.get_by_role("navigation").get_by_role("link", name=view).click()
        expect(page.locator("main")).to_contain_text(text)
    new_daemon.send_events(make_interaction("first"))
    expect(page.locator("main")).to_contain_text("clicks but no exposures")

    new_daemon.stop()
    expect(page.get_by_role("alert")).to_contain_text("connection to unbait is lost")
    expect(get_score_card(page)).to_contain_text("first")
    new_daemon.start().send_events(make_counts("second", 100, 10))
    expect(get_score_card(page)).to_contain_text("second")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_health_view_shows_throughput_lift_and_rollback(daemon, open_page):
    """Must run last, because its items are eligible in every feed."""
    daemon.send_events(*generate_events(800, users=60))
    first, second = daemon.train_model()["version"], daemon.train_model()["version"]
    page = open_page("health")
    lift = daemon.get_json("/holdout")["lift"]
    expect(get_card(page, "Holdout lift")).to_contain_text(f"{lift['holdout']['exposures']:,}")
    expect(page.get_by_role("group", name="Lag").locator("strong")).to_have_text("0")
    assert max(point["y"] for point in get_chart_series(get_card(page, "Throughput"))[0]) > 100
    assert any(point["y"] for point in get_chart_series(get_card(page, "Delay"))[0])
    assert (
        get_chart_series(get_card(page, "Position curve"))[0]
        == daemon.get_json("/models")["position_curve"][1:]
    )
    click_button(page, f"Roll back to {first}")
    expect(page.get_by_role("button", name=f"Serve {second}")).to_be_visible()
    assert daemon.get_json("/status")["model"]["version"] == first
    expect(get_card(page, "Models")).to_contain_text(f"A rollback has held model {first}")
    click_button(page, "Release")
    expect(get_card(page, "Models")).not_to_contain_text("A rollback has held")
    page.get_by_role("link", name="Controls").click()
    expect(get_card(page, "Audit trail")).to_contain_text(f"Released the hold on model {first}")
