"""Real replies validate against the schemas in /openapi.json."""

import json
from contextlib import closing

from jsonschema import Draft202012Validator

from tests.support.events import make_counts, make_interaction, make_item, make_ranking
from tests.support.waiting import wait_until

OPEN_SCHEMAS = ("ModelSummary", "TrainingReply")
"""They also have the keys of a training report."""
FEED, ITEM = "/feeds/{feed}", "/feeds/{feed}/items/{id}"


class ReplyValidator:
    def __init__(self, daemon):
        self.http, self.document = daemon.http, daemon.get_json("/openapi.json")
        for name, schema in self.document["components"]["schemas"].items():
            if name not in OPEN_SCHEMAS:
                schema["additionalProperties"] = False  # A key that the schema lacks is an error too.
        self.unvalidated = {
            (method.upper(), path, media_type)
            for path, operations in self.document["paths"].items()
            for method, operation in operations.items()
            for media_type in operation["responses"]["200"]["content"]
        }

    def request(self, method, path, body=None, status=200, feed="default", id="i1", **params):
        """Send the request, validate its reply, and return that. `path` is an OpenAPI template."""
        url = path.format(feed=feed, id=id, user="u1")
        request = self.http.build_request(method, url, params=params, json=body)
        with closing(self.http.send(request, stream=True)) as response:
            assert response.status_code == status, response.read()
            media_type = response.headers["Content-Type"].partition(";")[0]
            values = decode_values(response, media_type)
        responses = self.document["paths"][path][method.lower()]["responses"]
        schema = responses.get(str(status), responses["default"])["content"][media_type]["schema"]
        for value in values:
            Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)
        if status == 200:
            self.unvalidated.discard((method, path, media_type))
        return values[0]


def decode_values(response, media_type):
    match media_type:
        case "application/json":
            return [json.loads(response.read())]
        case "application/jsonl":
            return list(map(json.loads, response.iter_lines()))
        case "text/event-stream":
            return [json.loads(next(response.iter_lines()).removeprefix("data:"))]
        case _:
            return [response.read().decode()]


def make_item_events():
    """They give bait, a held-back item, a headline test and a second feed."""
    events = [make_item(f"i{n}", title=f"Report {n}") for n in range(30)]
    events += [make_counts(f"i{n}", 5000, 300 + 10 * n, satisfied=150 + 5 * n) for n in range(30)]
    events += [make_counts("bait", 5000, 2000, satisfied=40), make_counts("weak", 9000, 200, satisfied=195)]
    events += [make_item("i1", headlines=["First", "Second"]), make_counts("i1", 1, 1, feed="other")]
    return events


def make_user_events():
    """They give reading times, and traffic in both arms of a holdout."""
    events = []
    for n in range(40):
        context = {"user": f"u{n}", "ranking": f"r{n}"}
        events.append(make_ranking(f"r{n}", ["i1", "i2"], user=f"u{n}"))
        events += [
            make_interaction("i1", **context),
            make_interaction("i1", "dwell", seconds=40 + n, **context),
        ]
    return events


def validate_read_routes(request):
    for params in ({}, {"explain": True}, {"cursor": "start"}, {"cursor": "start", "n": 100}):
        request("GET", FEED, **params)
        request("POST", "/rank/{feed}", {"items": ["i1", "i2", "unknown"]}, **params)
        request("GET", f"{FEED}/stream", **params)
    for item in ("i1", "i2", "bait"):
        request("GET", ITEM, id=item)
        request("GET", f"{ITEM}/story", id=item)
    for path in (
        "/feeds",
        "/status",
        "/models",
        "/vitals",
        "/holdout",
        "/served",
        "/audit",
        "/audit/controls",
    ):
        request("GET", path)
    for path in ("/overview", "/bait", "/headlines", "/rules"):
        request("GET", FEED + path)


def test_replies_of_every_route_match_their_schemas(start_daemon):
    validator = ReplyValidator(start_daemon(holdout=0.5))
    request = validator.request

    request("POST", "/feedback", make_item_events(), wait=True)
    request("POST", "/feedback", [make_item("i2"), {}], 207, wait=True)
    request("POST", "/feedback", [{}], 400)
    validate_read_routes(request)  # Without a model or overrides, the nullable fields are null.

    assert request("POST", "/train")["promoted"]
    request("POST", "/feedback", make_user_events(), wait=True)
    request("POST", "/rollback", version=1)
    assert request("PATCH", f"{ITEM}/controls", {"pin": 1, "hidden": True}, id="i2")["excluded"]
    assert request("PATCH", f"{ITEM}/controls", {"boost": 2, "expected": {"boost": 3}}, 409)["current"]
    request("PATCH", f"{FEED}/rules", {"filters": ["category!=ads"], "caps": {"author": 1}})
    assert request("PUT", f"{ITEM}/headlines", {"headlines": ["First", "Third"]})["headline_test"]
    validate_read_routes(request)

    # An empty list or a null would validate against any nested schema.
    clickbait = request("GET", f"{FEED}/bait")
    assert clickbait["bait"] and clickbait["held_back"] and clickbait["points"]
    assert request("GET", "/holdout")["lift"] and request("GET", "/models")["hold"]
    assert request("GET", ITEM)["reading"] and request("GET", "/rejects", whole=True)["rejects"]
    wait_until(lambda: request("GET", "/vitals")["points"] and request("GET", f"{ITEM}/story")["history"])

    request("GET", f"{FEED}/bait", format="csv")
    for path in ("/", "/healthz", "/readyz", "/metrics", "/openapi.json"):
        request("GET", path)
    request("DELETE", "/rollback")
    request("DELETE", "/users/{user}")
    request("DELETE", FEED, feed="other")
    request("GET", FEED, status=404, feed="other")
    assert not validator.unvalidated
