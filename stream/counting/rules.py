"""The counting rules in order: deduplication decides the totals, then the adjustments decide the score."""

from dataclasses import dataclass

from unbait.scoring.arrays import Records
from unbait.scoring.facts import concatenate_facts

from .adjustments.attribution import attribute_responses
from .adjustments.reading_time import merge_readings
from .adjustments.undated_responses import date_responses
from .adjustments.visitor_caps import cap_stated_totals, cap_visitors
from .deduplication import drop_duplicates
from .deduplication_table import DeduplicationTable, DeduplicationUpdate
from .raw_facts import RawFactBatch


@dataclass(frozen=True)
class CountingResult:
    facts: Records
    """The counted facts in event order, followed by the adjustments to the score."""
    update: DeduplicationUpdate
    """To be applied to the table if, and only if, `facts` are committed."""
    duplicate_count: int
    """The number of events that were dropped for their id."""


def apply_counting_rules(batch: RawFactBatch, table: DeduplicationTable) -> CountingResult:
    """Count `batch`, given the keys of earlier batches in `table`.

    Neither argument is modified, so a commit that loses a race can call this again.
    """
    update = DeduplicationUpdate(table)

    # 1. Deduplication. After it, the totals are final.
    facts, item_keys, event_indexes, is_first, is_in_totals, duplicate_count = drop_duplicates(batch, update)

    # 2. Adjustments. The score takes only a capped amount from each visitor, and only linked responses.
    date_responses(facts, update)
    visit_keys = cap_visitors(facts, item_keys, batch.sessions[event_indexes], update)
    adjustments = (
        cap_stated_totals(facts, event_indexes, item_keys, update),
        attribute_responses(facts, item_keys, visit_keys, is_first, is_in_totals, update),
        merge_readings(facts, item_keys, visit_keys, update),
    )

    counted = facts if is_in_totals.all() else facts.compress(is_in_totals)
    if any(map(len, adjustments)):
        counted = concatenate_facts([counted, *adjustments])
    return CountingResult(counted, update, duplicate_count)
