"""Counts events in memory, and reads the results."""

from tests.support.decoding import decode_document
from unbait.scoring.counters import CLICKS, EXPOSURES, LIFETIME, UNLINKED_CLICKS, sum_totals
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.counting.interaction_types import InteractionTypes

ARRIVAL_TIME = 1_800_000_000


def aggregate_batches(*batches, **interaction_types):
    aggregator = InMemoryAggregator(InteractionTypes(**interaction_types))
    for batch in batches:
        aggregator.add_events(map(decode_document, batch), ARRIVAL_TIME)
    return aggregator


def get_totals(aggregator, feeds=("default",)):
    """{(feed, item): (exposures, clicks, satisfied)}, for the items with a nonzero total."""
    totals = {}
    for feed in feeds:
        keys, counters = aggregator.compute_counters(feed, 3600)
        rows = zip(keys.tolist(), *(column.tolist() for column in sum_totals(counters)), strict=True)
        totals |= {(feed, aggregator.id_table[key]): tuple(row) for key, *row in rows if any(row)}
    return totals


def get_order_independent_totals(*events):
    """The totals of item `a`. Fails if they depend on the order of `events` or on the batch boundaries."""
    batchings = [[events], [events[::-1]], [[event] for event in events], [[event] for event in events[::-1]]]
    [totals] = {
        get_totals(aggregate_batches(*batches)).get(("default", "a"), (0, 0, 0)) for batches in batchings
    }
    return totals


def get_scored_sums(aggregator):
    """The first item's exposures, linked clicks and unlinked clicks, as they enter the score."""
    sums = aggregator.compute_counters("default", 3600)[1]["decayed"][0, LIFETIME]
    return sums[EXPOSURES].sum(), sums[CLICKS], sums[UNLINKED_CLICKS]
