"""Stores an editor's headlines. They bypass the log, so they apply even while the consumer lags."""

import msgspec
import numpy as np

from unbait.scoring.facts import FACT
from unbait.stream.events import limits
from unbait.stream.events.id_table import IdTable
from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.repositories.counts.counters import add_counts
from unbait.stream.storage.keys import ITEMS
from unbait.stream.storage.store import Transaction

from . import audit
from .overrides import OverrideConflictError


def override_headlines(
    transaction: Transaction,
    author: audit.AuditAuthor,
    item: str,
    headlines: list[str],
    expected: list[str] | None,
    half_life: float,
) -> None:
    """Set the `headlines` of `item`. It is idempotent. `half_life` is that of the counts, in seconds.

    Raises OverrideConflictError unless `expected` is None or is what is served: the test's headlines, or
    else the single title.
    """
    [stored_row] = transaction.store.read_rows(ITEMS, [row_key := item.encode()])
    profile = decode_profile(stored_row) if stored_row else Profile()
    before, previous_rewrite_time = profile.fields.get("headlines", []), profile.rewrite_time
    if headlines == before:
        return
    served = [headline[: limits.MAX_HEADLINE_LENGTH] for headline in profile.headlines]
    if expected is not None and set(filter(None, expected)) != set(filter(None, served)):
        raise OverrideConflictError("the headlines", served)

    checkpoint = transaction.checkpoint
    checkpoint.profiles.edit_count += 1
    profile.override_headlines(headlines, transaction.now)
    profile.version, profile.commit_time = checkpoint.profiles.edit_count, transaction.now
    transaction.put_rows(ITEMS, {row_key: msgspec.json.encode(profile)})
    if profile.rewrite_time != previous_rewrite_time:
        checkpoint.profiles.headline_change_count += 1
        add_counts(transaction, np.zeros(0, FACT), IdTable(), {row_key: profile}, half_life)
    audit.append_entry(
        transaction, audit.AuditEntry(transaction.now, author, "headlines", None, item, before, headlines)
    )
