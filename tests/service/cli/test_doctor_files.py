"""`unbait doctor` on files."""

import json

import pytest

from tests.support.events import encode_events, make_impression, make_interaction, make_ranking
from unbait.service.cli.main import main
from unbait.service.doctor.sample import RecordSample
from unbait.stream.events.rejection_marker import IntakeRejection, mark_rejected


def format_lines(events):
    return b"\n".join(encode_events(events)).decode()


@pytest.fixture
def check_events(write_input, capsys):
    """Returns the findings on a file of `events`."""

    def check(events):
        status = main(["doctor", str(write_input(format_lines(events))), "--format", "json"])
        findings = json.loads(capsys.readouterr().out)
        assert status == any(entry["level"] == "problem" for entry in findings)
        return findings

    return check


def test_doctor_reports_each_omitted_part(check_events):
    events = [
        make_ranking("r", [{"id": "a", "propensity": 0.8}, {"id": "b", "propensity": 0}]),
        make_interaction("a", "Click", ranking="r", position=0, session="undefined"),
    ]
    findings = check_events(events)
    parts = " ".join(entry["finding"] for entry in findings if entry["check"] == "parts")
    assert all(text in parts for text in ("`propensity`", "`position`", "is 0, at", '"undefined"', "event 2"))
    assert not [entry for entry in findings if entry["level"] == "problem" or entry["check"] == "types"]


@pytest.mark.parametrize("timestamp", [0, -1, 3600, "1969-12-31T19:00:00-05:00", "0001-01-01T00:00:00Z"])
def test_doctor_reports_an_unset_clock(check_events, timestamp):
    findings = check_events([make_impression("a", timestamp=timestamp)])
    [problem] = [entry for entry in findings if entry["level"] == "problem"]
    assert problem["check"] == "clocks" and "1 events are dated 1970" in problem["finding"]


def test_doctor_reports_the_reason_of_a_record_that_intake_rejected():
    sample, [record] = RecordSample(), encode_events([make_impression("a", feed="extra")])
    sample.add_record(
        "offset 0", 0, mark_rejected(record, IntakeRejection("past max_feeds", keeps_fields=False))
    )
    assert sample.rejects == [("offset 0", "past max_feeds")]


@pytest.mark.parametrize("user", ["00000000-0000-0000-0000-000000000000", "anonymous", "signed-out-7"])
@pytest.mark.parametrize("has_sessions", [False, True])
def test_doctor_names_an_id_that_many_visitors_share(check_events, user, has_sessions):
    events = [make_ranking("regular", ["i0"], user="u1")]
    for visit in range(300):
        visitor = {"user": user, "session": f"s{visit}" if has_sessions else None}
        events.append(make_ranking(f"r{visit}", [f"i{number}" for number in range(10)], **visitor))
        events.append(make_interaction(f"i{visit % 10}", ranking=f"r{visit}", **visitor))
    findings = check_events(events)
    [finding] = [entry["finding"] for entry in findings if entry["check"] == "visitors"]
    assert f'"{user}", in 600 events' in finding and "u1" not in finding


def test_doctor_reports_confusable_item_ids(check_events):
    findings = check_events([make_ranking("r", ["café", "b"]), make_impression("cafe\u0301")])
    assert ["caf\\xe9" in entry["finding"] for entry in findings if entry["check"] == "items"] == [True]
