"""Two installations read one topic under the same consumer group."""

import secrets
from contextlib import ExitStack, closing

from tests.support.waiting import wait_until
from unbait.service.config.settings import Settings
from unbait.service.runtime.factories import open_log
from unbait.stream.storage.store import Store


def test_each_installation_divides_all_partitions_among_its_consumers(broker, redis_server):
    topic = broker.create_topic(partitions=4)
    settings = Settings(kafka=broker.address, topic=topic, group=topic)
    first, second = (Store(redis_server.client, f"test-{secrets.token_hex(4)}") for _ in range(2))
    with ExitStack() as stack:
        logs = [stack.enter_context(closing(open_log(settings, store))) for store in (first, first, second)]
        for log in logs:
            log.read({}, 0)
        wait_until(lambda: [len(log._member.partitions or ()) for log in logs] == [2, 2, 4])
        assert {*logs[0]._member.partitions, *logs[1]._member.partitions} == {0, 1, 2, 3}
