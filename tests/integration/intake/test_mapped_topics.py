"""The daemon with a mapping over Kafka topics."""

import json
import re
from contextlib import closing

from tests.support.daemon import run_unbait, to_cli_flags
from tests.support.events import (
    make_counts,
)
from tests.support.segment_example import SEGMENT_CONFIG, SEGMENT_RECORDS
from tests.support.waiting import wait_until


def test_daemon_reads_two_topics_and_a_reject_replays_after_a_mapping_fix(broker, start_daemon, tmp_path):
    config, rejects_file, intake_topic = (
        tmp_path / "unbait.toml",
        tmp_path / "rejects.jsonl",
        broker.create_topic(),
    )
    config.write_text(SEGMENT_CONFIG)
    unmappable = b'{"event":"Product Clicked","messageId":"m9","properties":{"sku":"kettle"}}'

    def produce_records(topic, records):
        with closing(broker.create_producer()) as producer:
            for record in records:
                producer.send(topic, record).get(30)

    produce_records(
        broker.create_topic(name="segment-web"), [*SEGMENT_RECORDS.encode().splitlines(), unmappable]
    )
    settings = {
        "config": config,
        "kafka": broker.address,
        "topic": intake_topic,
        "data_dir": tmp_path / "data",
    }
    daemon = start_daemon(**settings, group=intake_topic, ranking_topic=f"{intake_topic}-rankings")

    # One topic is missing: it is reported and not created, and the other is counted.
    wait_until(lambda: daemon.get_json("/status")["events"]["counted"] == 6)
    assert "no topic segment-app" in daemon.http.get("/readyz").json()["message"]
    produce_records(broker.create_topic(name="segment-app"), SEGMENT_RECORDS.encode().splitlines()[:2])
    daemon.send_events(make_counts("mug", 10, 0))
    status = daemon.wait_until_drained()
    assert status["totals"] == {"exposures": 12, "clicks": 1, "satisfied": 2}
    assert (status["events"]["duplicate"], status["events"]["rejected"]) == (2, 1)
    assert run_unbait("verify", *to_cli_flags(**settings)).returncode == 0

    [reject] = daemon.get_json("/rejects")["rejects"]
    assert re.search("rule 2: .*`item`", reject["reason"]) and reject["partition"].startswith("segment-web")
    run_unbait("rejects", "--save", rejects_file, "--url", daemon.url, check=True)
    assert json.loads(rejects_file.read_text())["original"].encode() == unmappable
    assert run_unbait("map", rejects_file, "--config", config).returncode == 1
    config.write_text(
        SEGMENT_CONFIG.replace('"properties.product_id"', '"properties.product_id || properties.sku"')
    )
    events = run_unbait("map", rejects_file, "--config", config, check=True).stdout
    run_unbait("replay", "-", "--url", daemon.url, input=events, check=True)
    assert daemon.get_item("kettle")["clicks"] == 1
