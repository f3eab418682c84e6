"""A visit changes the next list, through the daemon and with no trained model."""

import time

import pytest

from tests.support.daemon import Daemon
from tests.support.editorial import FeedFixture
from tests.support.events import make_interaction, make_ranking
from unbait.service.runtime.managed_redis import find_managed_redis_url

HOUR = 3600
TITLES = {
    "sport": "Football final: the striker's goal wins the league",
    "politics": "Parliament votes on the minister's budget",
    "food": "A recipe for soup with garlic and lentils",
}
STORIES_PER_TOPIC = 10
READ_STORIES = ["sport0", "sport1", "sport2"]


@pytest.fixture(scope="module")
def site(module_daemon):
    """Sport is slightly less popular than the other topics. Story number n is n + ½ days old."""
    site, now = FeedFixture(module_daemon), time.time()
    return site.publish_items(
        *(
            site.make_item_events(
                f"{topic}{number}",
                20_000,
                1800 if topic == "sport" else 2000,
                900 if topic == "sport" else 1000,
                title=f"{title}, part {number}",
                category=topic,
                site=site.feed,
                published=now - (24 * number + 12) * HOUR,
            )
            for topic, title in TITLES.items()
            for number in range(STORIES_PER_TOPIC)
        )
    )


@pytest.fixture
def session(feed):
    return f"session-of-{feed}"


def list_stories(site, daemon=None, n=5, **params):
    """The filter leaves out the items of the shared daemon's other tests."""
    params |= {"n": n, "explore": False, "filter": f"site={site.feed}"}
    return site.get_item_names((daemon or site.daemon).get_json(site.path, **params))


def count_sport_stories(site, daemon=None, **params):
    """Among the top five stories, other than READ_STORIES."""
    exclude = list(map(site.get_item_id, READ_STORIES))
    return sum(name.startswith("sport") for name in list_stories(site, daemon, exclude=exclude, **params))


def read_stories(site, **visitor):
    site.daemon.send_events(
        *(
            make_interaction(site.get_item_id(name), type, feed=site.feed, **visitor)
            for name in READ_STORIES
            for type in ("impression", "click", "like")
        )
    )


def test_three_sport_stories_change_the_next_list_on_every_api_process(site, session, tmp_path):
    redis_url = find_managed_redis_url(site.daemon.directory / "unbait-data")
    with Daemon(tmp_path, role="api", redis=redis_url) as other:
        assert count_sport_stories(site, other, session=session) == 0
        read_stories(site, session=session)
        for daemon in (other, site.daemon):
            assert count_sport_stories(site, daemon, session=session) >= 4
            assert count_sport_stories(site, daemon, session="another") == 0


def test_story_that_was_passed_over_drops_for_that_visitor_only(site, session):
    [first] = list_stories(site, n=1, session=session)
    items = [site.get_item_id(first)]
    site.daemon.send_events(*(make_ranking(None, items, feed=site.feed, session=session) for _ in range(4)))
    assert first not in list_stories(site, session=session)
    assert first in list_stories(site, n=2 * STORIES_PER_TOPIC, session="another")


def test_sign_in_joins_the_session_and_deleting_the_user_deletes_it(site, session):
    user = f"user-of-{session}"
    read_stories(site, session=session)
    assert count_sport_stories(site, user=user) == 0
    assert count_sport_stories(site, user=user, session=session) >= 4
    site.daemon.send_events(make_interaction(site.get_item_id("food0"), "login", user=user, session=session))
    assert count_sport_stories(site, user=user) >= 4
    site.daemon.http.delete(f"/users/{user}").raise_for_status()
    assert count_sport_stories(site, user=user) == count_sport_stories(site, session=session) == 0


@pytest.mark.parametrize("topic", TITLES)
def test_related_items_share_the_topic_and_leave_out_the_item(site, topic):
    names = list_stories(site, item=site.get_item_id(f"{topic}0"))
    assert f"{topic}0" not in names
    assert all(name.startswith(topic) for name in names)


def test_max_age_hours_leaves_out_older_stories_until_it_is_removed(site):
    assert site.patch_rules(max_age_hours=48).json()["max_age_hours"] == 48
    try:
        assert set(list_stories(site, n=100)) == {f"{topic}{number}" for topic in TITLES for number in (0, 1)}
        recent_stories = set(list_stories(site, n=100))
        assert set(list_stories(site, n=100, max_age_hours=10**6)) == recent_stories
        assert site.patch_rules(max_age_hours=0).status_code == 400
    finally:
        site.patch_rules(max_age_hours=None).raise_for_status()
    assert len(list_stories(site, n=100)) == len(TITLES) * STORIES_PER_TOPIC
    assert set(list_stories(site, n=100, max_age_hours=48)) == recent_stories
