"""The name of every Redis key, without the prefix that `Store.make_key` adds.

The strings are part of the stored format. docs/architecture.md describes the content of each key.
"""

import re

CHECKPOINT = "progress"
"""JSON. Every transaction watches and rewrites it."""

# Tables: hashes that are written in transactions. Every process can follow their changes.
ITEMS = "items"
USERS = "users"
ERASED = "erased"
"""By hash of a user id, the Unix time up to which that user's events are erased."""
TRAININGS = "trainings"
MODELS = "models"
FEED_STARTS = "feed_starts"
"""By feed, the log offsets at which the feed was created."""
FEED_RULES = "rules"
VISIBILITY_OVERRIDES = "withdrawals"
CONTEXTS = "contexts"
"""By context key, the day of its last use and its pair keys."""
VISIT_MARKERS = "visits:markers"
"""Rows that record whether the visit store has been seeded, and that make a deletion a change."""
COUNTERS_PREFIX = "counters:"


def get_counters_table(feed: str) -> str:
    """By item id, the item's counter row in `feed`."""
    return f"{COUNTERS_PREFIX}{feed}"


def get_headlines_table(feed: str) -> str:
    """By item id, an array with the counts of each of the item's headlines in `feed`."""
    return f"headlines:{feed}"


def get_vectors_table(version: int, profile_table: str) -> str:
    """By id hash, the vectors of model `version`. `profile_table` is ITEMS or USERS."""
    return f"vectors:{version}:{profile_table}"


# Journals: streams that are written in transactions, each with a size limit in bytes.
CHANGES = "changes"
DEDUPLICATION_KEYS = "seen"
REJECTS = "rejects"
ROUTES = "routes"
AUDIT = "audit"

# Written in transactions, but absent from the change feed.
HISTORY_INDEX = "history:index"
"""A hash with a summary of each full page of the training history."""
CONTEXTS_VERSION = "contexts:version"
"""A random value, which is replaced whenever a row is added to CONTEXTS or deleted from it."""
FULL_VISIT_BUCKETS = "visits:full"
"""A set with the names of the visit buckets that await compaction."""
HOLDOUT_SUMS = "holdout"
MODEL_KEY_GLOB = "[ev]*"
MODEL_KEY_PATTERN = re.compile(r"encoder:(\d+)|vectors:(\d+):(?:items|users)")
"""Matches the encoder key and the vectors tables. The group that matched is the model version."""


def make_history_page_key(page: int) -> str:
    """The string that holds the facts of `page`."""
    return f"history:{page}"


def make_visit_bucket_key(pool: str, bucket: int) -> str:
    """The string that holds the rows of `bucket` in the visit store's `pool`."""
    return f"visits:{pool}:{bucket}"


def parse_visit_bucket_key(name: str) -> str:
    """The pool in a `name` from `make_visit_bucket_key`."""
    return name.split(":")[1]


def make_evicted_page_key(page: int) -> str:
    """The string that holds facts which have left the history and are not yet archived."""
    return f"evicted:{page}"


def make_archive_key(shard: int) -> str:
    """The string that holds one `shard` of the archived outcomes."""
    return f"archive:{shard}"


def make_warm_start_key(part: str) -> str:
    """The string that holds one `part` of the state from which the next training starts."""
    return f"warm_start:{part}"


def make_encoder_key(version: int) -> str:
    """The string that holds the encoder of model `version`."""
    return f"encoder:{version}"


# Written outside transactions, so that requests do not contend with counting.
EMBEDDED_LOG = "log"
EMBEDDED_LOG_END = "log:end"
RESERVATIONS = "reservations"
RANKING_FEEDS = "ranking_feeds"
RANKING_FEEDS_ORDER = "ranking_feeds:order"
SERVED_LISTS = "served"
ITEM_TIME_SERIES = "timelines"
ITEM_TIME_SERIES_AGES = "timelines:ages"
PUBLISHED_FEED_PREFIX = "feed:"


def make_published_feed_key(feed: str) -> str:
    """The sorted set with the top of `feed`, which clients read directly."""
    return f"{PUBLISHED_FEED_PREFIX}{feed}"


def make_published_registry_key(destination: str) -> str:
    """The set of the feeds that have been published to `destination`."""
    return f"published:{destination}"


# The names of leases, for `Lease` and `make_lease_key`.
WRITE_LOCK = "turn"
"""While it is held, only its holder commits."""
TRAINER_LEASE = "trainer"
PUBLISHER_LEASE = "publisher"
TIME_SERIES_LEASE = "chronicler"
RESERVATIONS_LEASE = "reservations"
LEASE_PREFIX = "lease:"


def make_lease_key(lease_name: str) -> str:
    """The string that holds the token of the holder of `lease_name`."""
    return f"{LEASE_PREFIX}{lease_name}"


def make_fence_key(lease_name: str) -> str:
    """Written whenever the lease gets a new holder."""
    return make_lease_key(f"{lease_name}:fence")


# The state of running processes. It shares the leases' prefix, so that backups omit it.
INSTALLATION_ID = make_lease_key("installation")
WRITE_PROBE = make_lease_key("probe")
ANY_CONSUMER_HEARTBEAT = make_lease_key("consumers")
LAST_CONSUMER_PROBLEM = make_lease_key("consumers:problem")


def make_heartbeat_key(hostname: str, daemon_pid: int) -> str:
    """The heartbeat of the consumer that belongs to `daemon_pid` on `hostname`."""
    return make_lease_key(f"consumer:{hostname}:{daemon_pid}")


NEVER_WRITTEN = "absent"
"""For testing whether the server supports a read command."""
