"""The archive and the warm start, on generated facts that pass through a real Redis.

weeks:    four weeks of traffic through limits at `--scale` of the defaults. It prints the size by week,
          and how well a model knows the topics that only the first week had, with and without the archive.
cost:     the CPU time for each fact of archiving at the default limits, once the archive is full.
training: a periodic training against one from nothing, with reading from Redis and staging.

python -m benchmarks.long_memory weeks|cost|training [--scale 0.02] [--seed 0]
"""

import argparse
import tempfile
import time
from functools import partial
from itertools import pairwise

import numpy as np

from tests.support.servers import RedisServer
from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.facts import CLICK, EXPOSURE, FLAG_DEFERRED, SATISFACTION, concatenate_facts
from unbait.scoring.model import CONTENT_LOGIT
from unbait.scoring.outcomes import mix_key_columns
from unbait.service.config.settings import DAY, MB, Settings
from unbait.service.file_formats.output import print_rows
from unbait.service.trainer.archiver import Archiver
from unbait.service.trainer.job import TrainingJob, train_candidate
from unbait.service.trainer.scheduler import run_training
from unbait.stream.profiles.profile import Profile
from unbait.stream.repositories.counts.history import append_facts
from unbait.stream.repositories.models.trainings import claim_next_training, load_latest_training
from unbait.stream.storage.keys import TRAINER_LEASE, make_warm_start_key
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

WEEK, WEEK_COUNT, TOPICS_PER_WEEK, LIST_LENGTH = 7 * DAY, 4, 20, 10
DEFAULTS = Settings()


class NewsTraffic:
    """Stories appear at a steady rate and age within a day or two. Each week has its own topics."""

    def __init__(self, seed, item_count, user_count):
        self._rng, self._user_count = np.random.default_rng(seed), user_count
        self.published = np.linspace(0, WEEK_COUNT * WEEK, item_count, endpoint=False)
        weeks = (self.published // WEEK).astype(int)
        self.topics = weeks * TOPICS_PER_WEEK + self._rng.integers(TOPICS_PER_WEEK, size=item_count)
        self.topic_effects = self._rng.normal(0, 0.4, WEEK_COUNT * TOPICS_PER_WEEK)
        self._rates = 0.12 * np.exp(self.topic_effects[self.topics] + self._rng.normal(0, 0.3, item_count))
        self.item_keys = mix_key_columns(np.arange(item_count, dtype=np.uint64))

    def get_fields(self):
        return {
            key: {"topic": f"t{topic}"}
            for key, topic in zip(self.item_keys.tolist(), self.topics, strict=True)
        }

    def generate_facts(self, start, end, exposure_count):
        """Lists of ten in time order. A click follows after about 10 s, and a satisfaction after 90 s."""
        rng, list_count = self._rng, exposure_count // LIST_LENGTH
        times = np.sort(rng.uniform(start, end, list_count)).repeat(LIST_LENGTH)
        items = np.maximum(self.published.searchsorted(times - rng.exponential(DAY / 2, len(times))) - 1, 0)
        positions = np.tile(np.arange(1, LIST_LENGTH + 1), list_count)
        users = rng.integers(self._user_count, size=list_count, dtype=np.uint64).repeat(LIST_LENGTH)
        rankings = rng.integers(1, 2**63, list_count).repeat(LIST_LENGTH)
        columns = {
            "user": mix_key_columns(users),
            "ranking": rankings,
            "position": positions,
            "layout": users % 2,
        }
        parts = [make_facts(EXPOSURE, self.item_keys[items], time=START_TIME + times, **columns)]
        click_rates = self._rates[items] / np.sqrt(positions * (1 + (times - self.published[items]) / DAY))
        for kind, rates, mean_delay in ((CLICK, click_rates, 10), (SATISFACTION, 0.4, 90)):
            responses = parts[-1].compress(rng.random(len(parts[-1])) < rates)
            responses["kind"], responses["flags"] = kind, FLAG_DEFERRED
            responses["time"] += rng.exponential(mean_delay, len(responses))
            parts.append(responses)
        facts = concatenate_facts(parts)
        return facts.take(np.argsort(facts["time"], kind="stable"))


class Installation:
    """The consumer's writes to the history, and the trainer, in this process."""

    def __init__(self, store, traffic, scale):
        limits = {name: int(getattr(DEFAULTS, name) * scale) for name in ("history_facts", "archive_rows")}
        self.store, self.traffic, self.settings = store, traffic, Settings(device="cpu", **limits)
        self.lease = Lease(store, TRAINER_LEASE, 3600)
        self.lease.acquire_or_renew()
        self.archiver = Archiver(store, self.lease, self.settings, list)

    def append_facts(self, facts):
        self.store.run_transaction(partial(append_facts, facts=facts, max_facts=self.settings.history_facts))

    def send_traffic(self, start, end, exposure_count, batch_count=1):
        edges = np.linspace(start, end, batch_count + 1)
        for batch_start, batch_end in pairwise(edges):
            self.append_facts(
                self.traffic.generate_facts(batch_start, batch_end, exposure_count // batch_count)
            )
            self.archiver.archive_batch()

    def create_job(self):
        traffic, checkpoint = self.traffic, self.store.read_checkpoint()
        number = claim_next_training(self.store, self.lease, checkpoint)
        published = zip(traffic.item_keys.tolist(), (START_TIME + traffic.published).tolist(), strict=True)
        profiles = {key: Profile(fields={"published": time}) for key, time in published}
        return TrainingJob(number, time.time(), checkpoint, traffic.get_fields(), {}, [], profiles)

    def get_megabytes(self, glob):
        return (
            sum(
                self.store.redis.strlen(self.store.make_key(name)) for name in self.store.scan_key_names(glob)
            )
            / MB
        )

    def get_cpu_seconds(self):
        """Of this process and of Redis."""
        usage = self.store.redis.info("cpu")
        return np.array([time.process_time(), usage["used_cpu_sys"] + usage["used_cpu_user"]])


def measure_weeks(store, args):
    installation = Installation(store, traffic := NewsTraffic(args.seed, 2800, 200_000), args.scale)
    rows = []
    for week in range(WEEK_COUNT):
        installation.send_traffic(week * WEEK, (week + 1) * WEEK, 2_000_000, 28)
        checkpoint = store.read_checkpoint()
        rows.append(
            {
                "facts": checkpoint.history.fact_count,
                "span days": checkpoint.history.get_span_seconds() / DAY,
                "archive rows": checkpoint.archive.row_count,
                "archive MB": installation.get_megabytes("archive:*"),
                "history and queue MB": installation.get_megabytes("[he]*:[0-9]*"),
                "dropped": checkpoint.archive.dropped_count,
            }
        )
    print_rows(rows, "table")

    rows, topics = [], {topic + 1: {"topic": f"t{topic}"} for topic in range(len(traffic.topic_effects))}
    for name in ("with the archive", "history only"):
        encoder = train_candidate(installation.create_job(), store, installation.settings).encoder
        predicted = encoder.encode_items(topics).values[:, CONTENT_LOGIT].reshape(WEEK_COUNT, -1)
        pairs = zip(predicted, traffic.topic_effects.reshape(WEEK_COUNT, -1), strict=True)
        correlations = [np.corrcoef(*pair)[0, 1] if np.ptp(pair[0]) > 1e-6 else 0.0 for pair in pairs]
        rows.append({"model": name} | {f"week {week}": value for week, value in enumerate(correlations, 1)})
        store.redis.delete(*map(store.make_key, store.scan_key_names("archive:*")), "")
    print("The correlation of a new story's predicted content effect with its topic's true one:")
    print_rows(rows, "table")


def measure_cost(store, args):
    installation = Installation(store, traffic := NewsTraffic(args.seed, 28_000, 5_000_000), 1)
    end = WEEK_COUNT * WEEK
    installation.send_traffic(0, end, 4_000_000, 4)
    rows = []
    for start in range(end, end + 300, 100):  # 10,000 exposures a second
        installation.append_facts(traffic.generate_facts(start, start + 100, 1_000_000))
        before, queued_count = installation.get_cpu_seconds(), store.read_checkpoint().archive.queued_count
        if installation.archiver.archive_batch():
            state = store.read_checkpoint().archive
            fact_count = queued_count - state.queued_count
            trainer, redis = (installation.get_cpu_seconds() - before) * 1e6 / fact_count
            rows.append(
                {"facts": fact_count, "trainer µs a fact": trainer, "Redis µs a fact": redis}
                | {"rows": state.row_count, "archive MB": installation.get_megabytes("archive:*")}
            )
    print_rows(rows, "table")


def measure_training(store, args):
    import unbait.models.training.pipeline  # noqa: F401, so that no training includes the import

    history_facts = int(DEFAULTS.history_facts * args.scale)
    installation = Installation(store, NewsTraffic(args.seed, 2800, history_facts // 20), args.scale)
    now = (WEEK_COUNT - 0.5) * WEEK
    installation.send_traffic(0, now, 16 * history_facts, 16)
    rows = []
    # The new facts of each period, as a share of the history. 3 is ten minutes at 10,000 facts a second.
    for new_share in (None, 0.02, 0.2, 3, 3, 3, 3, None):
        if new_share:
            installation.send_traffic(
                now, now := now + 600, int(new_share * history_facts), int(new_share) + 1
            )
        else:
            store.redis.delete(store.make_key(make_warm_start_key("header")))
        before = installation.get_cpu_seconds()
        run_training(installation.create_job(), store, installation.lease, installation.settings)
        seconds, record = (installation.get_cpu_seconds() - before).sum(), load_latest_training(store)
        rows.append(
            {"new facts": int((new_share or 0) * history_facts), "start": record.report.get("start")}
            | {
                "CPU s": seconds,
                "promoted": record.promoted,
                "reason": record.report.get("cold_start_reason"),
            }
        )
    print_rows(rows, "table")


def main():
    parts = {"weeks": measure_weeks, "cost": measure_cost, "training": measure_training}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--scale", type=float, default=0.02, help="of history_facts and archive_rows")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, RedisServer(directory) as server:
        parts[args.part](Store(server.client), args)


if __name__ == "__main__":
    main()
