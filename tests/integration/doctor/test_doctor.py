import csv
import io
import json
import time
from contextlib import closing

import pytest

from tests.support.daemon import to_cli_flags
from tests.support.events import encode_events, make_impression, make_interaction, make_ranking
from tests.support.ports import reserve_port
from tests.support.servers import RedisServer
from unbait.service.cli.main import main

VALID_EVENTS = [
    make_ranking("r", ["a", "b"]),
    make_interaction("a", id="1", ranking="r"),
    make_interaction("a", "like", id="2", ranking="r"),
]
MAPPING = """
[[mapping]]
topics = {topics}
[[mapping.rule]]
when = "kind == 'view'"
event = "impression"
set.item = "sku"
"""


@pytest.fixture
def run_doctor(capsys, tmp_path, monkeypatch):
    """A function that runs `doctor`, checks the exit status, and returns the texts by (level, check)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **settings):
        settings.setdefault("port", reserve_port())
        status = main(["doctor", "--format", "json", *map(str, [*arguments, *to_cli_flags(**settings)])])
        findings, texts = json.loads(capsys.readouterr().out), {}
        assert all(bool(row["fix"]) == (row["level"] != "ok") for row in findings)
        assert status == any(row["level"] == "problem" for row in findings)
        for row in findings:
            key = row["level"], row["check"]
            texts[key] = texts.get(key, "") + row["finding"]
        return texts

    return run


@pytest.fixture
def write_events(tmp_path):
    def write(events, trailing_bytes=b""):
        (path := tmp_path / "events.jsonl").write_bytes(b"\n".join([*encode_events(events), trailing_bytes]))
        return path

    return write


def test_valid_file_has_only_ok_findings(run_doctor, write_events):
    assert {level for level, _ in run_doctor(write_events(VALID_EVENTS))} == {"ok"}


@pytest.mark.parametrize(
    ("events", "key", "text"),
    [
        ([make_interaction("a")], ("problem", "exposures"), "0 exposures and 1 clicks"),
        ([*VALID_EVENTS, make_impression("c")], ("note", "positions"), "1 of 3 exposures"),
        ([*VALID_EVENTS, make_impression("c")], ("note", "ids"), "1 of 4 events"),
        (VALID_EVENTS[:2], ("note", "satisfaction"), "No event says"),
        (VALID_EVENTS * 2, ("problem", "duplicates"), "3 of 6 events"),
        (
            [make_impression("a", timestamp=time.time() + 30 * 86_400)],
            ("problem", "clocks"),
            "1 events are up to 7",
        ),
        ([*VALID_EVENTS, make_interaction("a", "tap")], ("note", "types"), "tap"),
        (
            [*VALID_EVENTS, make_impression(""), make_impression("")],
            ("problem", "records"),
            "2 rejected, first at",
        ),
        ([], ("note", "records"), "no records"),
    ],
)
def test_file_defect_is_reported(run_doctor, write_events, events, key, text):
    assert text in run_doctor(write_events(events))[key]


def test_file_is_read_through_mapping(run_doctor, write_events, tmp_path):
    (config := tmp_path / "unbait.toml").write_text(MAPPING.format(topics=["shop"]))
    path = write_events([{"kind": "view", "sku": 1}, {"kind": "view"}, {"kind": "login"}])
    findings = run_doctor(path, from_topic="shop", config=config)
    assert "1 impression. No rule matches 1" in findings["ok", "records"]
    assert "event 2: rule 1: " in findings["problem", "records"]


def test_table_and_csv_output_include_fixes(write_events, capsys):
    path = str(write_events([make_interaction("a")]))
    assert main(["doctor", path]) == 1 and "Fix: Send a `ranking`" in capsys.readouterr().out
    main(["doctor", path, "--format", "csv"])
    rows = {row["check"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}
    assert rows["exposures"]["fix"].startswith("Send a `ranking`")


def test_fresh_installation_has_no_problems_and_creates_no_files(run_doctor, tmp_path):
    assert run_doctor().keys() == {("note", "service"), ("ok", "redis"), ("note", "records")}
    assert not list(tmp_path.iterdir())


def test_unsafe_redis_settings_are_reported_until_fixed(run_doctor, start_server):
    server = start_server(RedisServer, "--maxmemory-policy", "allkeys-lru", "--maxmemory", "500kb")
    assert {check for level, check in run_doctor(redis=server.url) if level == "problem"} == {
        "eviction",
        "memory",
        "persistence",
    }
    for name, value in {"maxmemory": "100mb", "maxmemory-policy": "noeviction", "appendonly": "yes"}.items():
        server.client.config_set(name, value)
    findings = run_doctor(redis=server.url)
    assert (
        "everysec" in findings["note", "persistence"]
        and {("ok", "eviction"), ("ok", "memory")} <= findings.keys()
    )


def test_unreachable_services_are_reported_without_password(run_doctor):
    closed_address = f"127.0.0.1:{reserve_port()}"
    findings = run_doctor(
        url=f"user:hush@{closed_address}", redis=f"redis://:hush@{closed_address}", kafka=closed_address
    )
    assert {("problem", part) for part in ("service", "redis", "kafka")} <= findings.keys()
    assert "hush" not in str(findings)


def test_running_daemon_and_newest_log_records_are_checked(run_doctor, start_daemon):
    daemon = start_daemon()
    daemon.send_events(*(make_interaction(f"i{index}") for index in range(30)))
    findings = run_doctor("-n", 10, port=daemon.port, data_dir=daemon.directory / "unbait-data")
    assert "30 clicks and no exposures" in findings["problem", "counts"]
    assert "0 exposures and 10 clicks" in findings["problem", "exposures"]
    assert {("ok", "service"), ("ok", "persistence")} <= findings.keys()


def test_topics_are_sampled_and_none_is_created(run_doctor, broker, tmp_path):
    shop, config = broker.create_topic(partitions=2), tmp_path / "unbait.toml"
    config.write_text(MAPPING.format(topics=[shop, f"{shop}-typo"]))
    with closing(broker.create_producer()) as producer:
        for index, record in enumerate(encode_events([{"kind": "view", "sku": "a"}] * 40)):
            producer.send(shop, record, partition=index % 2)
        producer.flush()
    findings = run_doctor("-n", 10, config=config, kafka=broker.address, topic=f"{shop}-own")
    assert "10 impression" in findings["ok", "records"]
    assert f"no topic {shop}-typo" in findings["problem", "kafka"] and ("note", "kafka") in findings
    with broker.create_admin_client() as admin:
        assert [topic for topic in admin.list_topics() if topic.startswith(shop)] == [shop]
