"""Online evaluation on a running daemon: the holdout's lift, and off-policy estimates from /served."""

import json

import numpy as np

from tests.support.events import make_counts, make_interaction, make_ranking

RATES = {"bait": (0.6, 0.1), "good": (0.4, 0.75), "fair": (0.4, 0.7)}
"""By item, the probability of a click, and of satisfaction given a click."""


def simulate_visit(daemon, user, rng):
    served = daemon.get_json("/feeds/default", user=user, n=1)
    name, context = served["items"][0]["item"], {"user": user, "ranking": served["ranking"]}
    events = [make_ranking(served["ranking"], [name], user=user)]
    for interaction_type, probability in zip(("click", "like"), RATES[name], strict=True):
        if rng.random() >= probability:
            break
        events.append(make_interaction(name, interaction_type, **context))
    return served["by"], events


def test_holdout_measures_lift_and_served_log_gives_off_policy_estimate(start_daemon, run_cli, tmp_path):
    daemon, rng = start_daemon(holdout=0.5), np.random.default_rng(0)
    prior_events = [
        make_counts(name, 2000, round(2000 * click), satisfied=round(2000 * click * like))
        for name, (click, like) in RATES.items()
    ]
    daemon.send_events(*prior_events)
    assert daemon.get_json("/holdout") == {"share": 0.5, "lift": None}

    orders, events = {}, []
    for user in [f"u{number}" for number in range(100)] * 8:
        by, visit_events = simulate_visit(daemon, user, rng)
        assert orders.setdefault(user, by) == by
        events += visit_events
    daemon.send_events(*events)
    lift = daemon.get_json("/holdout")["lift"]
    assert lift["holdout"]["users"] == list(orders.values()).count("wilson")
    assert 1 < lift["lower"] < 0.3 / 0.06 - 1 < lift["upper"]

    (tmp_path / "served.jsonl").write_bytes(daemon.http.get("/served").content)
    for index, event in enumerate(prior_events + events):
        event["timestamp"] = 1_767_225_600 + index
    (tmp_path / "log.json").write_text(json.dumps(prior_events + events))
    arguments = ["--served", tmp_path / "served.jsonl", "--only", "off-policy", "--format", "json"]
    rows = {
        row["method"]: row
        for row in json.loads(run_cli("evaluate", tmp_path / "log.json", *arguments))["off-policy"]
    }
    assert rows["Wilson on clicks"]["upper"] < rows["unbait"]["lower"] < 0.3 < rows["unbait"]["upper"]
