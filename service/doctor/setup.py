"""Checks the service, Redis and Kafka that the settings name. A failed check does not stop the others."""

from collections.abc import Iterator
from copy import replace
from pathlib import Path

from pydantic import SecretStr

from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError
from unbait.service.runtime import data_directory
from unbait.service.runtime.factories import open_log, open_store
from unbait.service.runtime.managed_redis import (
    REDIS_INSTALL_HINT,
    find_managed_redis_url,
    find_redis_executable,
)
from unbait.service.runtime.redis_access import resolve_cluster_url
from unbait.service.runtime.retry import format_error
from unbait.stream.log.interface import LogUnavailable
from unbait.stream.log.kafka.access import MissingTopic
from unbait.stream.storage.connection import REDIS_ERRORS

from .finding import Finding, make_problem
from .redis_checks import check_redis
from .sample import RecordSample, check_sample
from .service_checks import check_service
from .sources import sample_log, sample_topic


def check_setup(settings: Settings, record_count: int) -> Iterator[Finding]:
    """Check the installation in `settings`, and the newest `record_count` records of each topic.

    All topics form one sample, since one may hold the exposures and another the clicks.
    """
    sample = RecordSample()
    yield from check_service(settings)
    yield from _check_redis_and_sample_log(settings, sample, record_count)
    if settings.kafka:
        yield from _check_kafka_and_sample_topics(settings, sample, record_count)
    yield from check_sample(sample, settings.interaction_types)


def _check_redis_and_sample_log(
    settings: Settings, sample: RecordSample, record_count: int
) -> Iterator[Finding]:
    url = reveal_secret(settings.redis) or find_managed_redis_url(settings.data_dir)
    if not settings.redis:
        yield from _check_data_directory(
            Path(settings.data_dir).expanduser().absolute(), is_running=bool(url)
        )
    if not url:
        if find_redis_executable():
            yield Finding("ok", "redis", f"`unbait serve` will run its own Redis in {settings.data_dir}.")
        else:
            yield Finding(
                "problem", "redis", "There is no redis-server.", f"Give --redis, or {REDIS_INSTALL_HINT}."
            )
        return
    try:
        store = open_store(resolve_cluster_url(replace(settings, redis=SecretStr(url))))
        findings = check_redis(store, not settings.kafka, settings.redis_maxmemory_policy)
        # The managed Redis has no limit that the user could set.
        yield from (finding for finding in findings if settings.redis or finding.check != "memory")
        if not settings.kafka:
            sample_log(sample, open_log(settings, store), record_count)
    except (*REDIS_ERRORS, LogUnavailable, UserError) as error:
        yield Finding(
            "problem", "redis", format_error(error), "Check that Redis runs, and the settings named."
        )


def _check_data_directory(directory: Path, is_running: bool) -> Iterator[Finding]:
    if not directory.is_dir():
        return
    problems = [data_directory.check_disk_space(directory), *data_directory.read_loss_notices(directory)]
    for problem in filter(None, problems):
        cause, _, remedy = problem.rpartition(": ")
        yield make_problem("persistence", cause, remedy)
    executable = None if is_running else find_redis_executable()
    if executable and (damage := data_directory.find_aof_damage(directory, executable)):
        fix = (
            "`unbait serve` drops a damaged end. Repair other damage with redis-check-aof --fix."
            " Then send the latest events again, or restore a backup."
        )
        yield Finding("problem", "persistence", f"{damage[0].upper()}{damage[1:]}.", fix)


def _check_kafka_and_sample_topics(
    settings: Settings, sample: RecordSample, record_count: int
) -> Iterator[Finding]:
    for topic in (settings.topic, *settings.mappings_by_topic):
        initial_count = sample.record_count
        try:
            sample_topic(sample, settings, topic, record_count)
            yield Finding("ok", "kafka", f"Read {sample.record_count - initial_count:,} records of {topic}.")
        except MissingTopic as error:
            if topic == settings.topic:
                yield Finding("note", "kafka", f"{error}.", "Check `topic`, or let `unbait serve` create it.")
            else:
                yield Finding("problem", "kafka", f"{error}.", "Check `topics` in the mapping.")
        except (LogUnavailable, UserError) as error:
            yield Finding("problem", "kafka", str(error), "Check the Kafka settings, and this user's ACLs.")
