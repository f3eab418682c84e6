import pytest

from tests.support.editorial import FeedFixture
from tests.support.events import make_interaction
from unbait.client import Client


@pytest.fixture(scope="module")
def site(module_daemon):
    return FeedFixture(module_daemon).publish_six_items()


def post_rank(site, query="", **body):
    body["items"] = list(map(site.get_item_id, "abcd"))
    return site.daemon.http.post(f"/rank/{site.feed}?explore=false&{query}", json=body)


def test_exclude_and_item_leave_out_their_items(site):
    a, b, c = map(site.get_item_id, "abc")
    assert sorted(site.get_order(exclude=[a, b, "unknown"], item=c)) == list("def")
    assert site.get_item_names(post_rank(site, f"exclude={a}", exclude=[b], item=c).json()) == ["d"]


def test_fields_are_added_to_each_entry_without_replacing_its_own_keys(site):
    [plain] = site.daemon.get_json(site.path, n=1, explore=False)["items"]
    expected = plain | {"category": "sport", "tags": ["x", "a"], "url": None}
    reply = site.daemon.get_json(site.path, n=1, explore=False, fields=["title,category,score", "tags, url"])
    assert reply["items"] == [expected | {"score": pytest.approx(plain["score"], rel=0.01)}]
    assert post_rank(site, "explain=true", fields=["words"]).json()["items"][1]["words"] == 100


def test_request_fields_of_a_metarank_client_are_ignored(site):
    reply = post_rank(site, fields=[{"name": "query", "value": "shoes"}]).raise_for_status().json()
    assert set(reply["items"][0]) == {"item", "score", "title"}


@pytest.mark.parametrize("context", [{"device": "phone", "member": True, "region": None}, ["device:phone"]])
def test_context_is_accepted_in_the_body(site, context):
    assert len(post_rank(site, "context=url:https://a.example/b", context=context).json()["items"]) == 4


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("context=phone", "as in device:phone"),
        ("context=url:" + "x" * 257, "up to 256"),
        ("&".join(f"context=n{number}:v" for number in range(17)), "`context`"),
        ("fields=" + ",".join(f"f{number}" for number in range(33)), "over the limit of 32"),
        ("sesion=s", "`sesion`: did you mean `session`?"),
        ("exclude%5B%5D=a", "`exclude[]`: did you mean `exclude`?"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_parameter_gets_400_that_names_it(site, query, expected_text):
    for response in (site.daemon.http.get(f"{site.path}?{query}"), post_rank(site, query)):
        assert response.status_code == 400
        assert expected_text in response.json()["message"]


def test_deleting_a_user_deletes_a_session_that_has_only_just_been_joined(site):
    daemon, user, session = site.daemon, f"{site.feed}-user", f"{site.feed}-session"
    daemon.send_events(make_interaction(site.get_item_id("a"), session=session, feed=site.feed))
    assert "a" not in site.get_order(user=user, session=session, unclicked=True)
    daemon.http.post("/feedback", json={"event": "user", "user": user, "session": session}).raise_for_status()
    daemon.http.delete(f"/users/{user}").raise_for_status()
    assert "a" in site.get_order(session=session, unclicked=True)


def test_client_passes_the_parameters_and_reports_the_context(site):
    a, b, c = map(site.get_item_id, "abc")
    options = {"explore": False, "context": {"device": "phone"}, "exclude": a, "item": b, "fields": ["words"]}
    with Client(site.daemon.url) as client:
        rankings = client.feed(site.feed, **options), client.rank([a, b, c], site.feed, **options)
        client.send = (events := []).append
        client.shown(rankings[0])
    for ranking in rankings:
        fields = {entry.item: entry.fields for entry in ranking.items}
        assert fields[c] == {"words": 200}
        assert not {a, b} & fields.keys()
    assert events[0]["context"] == {"device": "phone"}
