"""Counts the exposures, clicks and satisfactions of each headline that events report for an item.

Only an exposure has to name its headline: a response in the same ranking is credited to it. Whichever of
the two arrives second finds the other in the deduplication table, so their order does not matter.
"""

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Records
from unbait.scoring.facts import CLICK, EXPOSURE, READING, SATISFACTION
from unbait.scoring.ranking.headline_bandit import ARM
from unbait.stream.counting.deduplication import find_earlier_responses
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.events import limits
from unbait.stream.events.hashing import derive_keys
from unbait.stream.events.id_table import IdTable
from unbait.stream.storage.keys import get_headlines_table
from unbait.stream.storage.store import Transaction

MAX_HEADLINES_PER_ITEM = 2 * limits.MAX_HEADLINES
"""Beyond this, the least recently used headlines are evicted."""


def add_headline_counts(
    transaction: Transaction, facts: Records, id_table: IdTable, deduplication_table: DeduplicationTable
) -> Keys:
    """Add `facts` to their headlines' counts. Returns the keys to add to the deduplication window."""
    profile_state = transaction.checkpoint.profiles
    profile_state.has_headline_events |= bool(facts["headline"].any())
    if not profile_state.has_headline_events:
        return np.zeros(0, np.uint64)
    facts = facts.compress(facts["kind"] < READING)
    inherits_headline = (facts["ranking"] != 0) & (facts["kind"] != EXPOSURE)
    names_headline = (facts["headline"] != 0) & ~facts["capped"] & ~inherits_headline
    exposures = facts[names_headline & (facts["ranking"] != 0)]
    exposure_keys = _make_exposure_keys(exposures)
    credited = np.concatenate(
        [facts[names_headline], *_credit_earlier_responses(exposures, deduplication_table)]
    )
    responses = facts[inherits_headline]

    for feed_key in np.union1d(credited["feed"], responses["feed"]).tolist():
        table = get_headlines_table(id_table[feed_key])
        feed_facts = credited[credited["feed"] == feed_key]
        feed_responses = responses[responses["feed"] == feed_key]
        item_keys = np.union1d(feed_facts["item"], feed_responses["item"])
        item_ids = dict(zip(item_keys.tolist(), id_table.get_encoded_ids(item_keys), strict=True))
        rows = zip(item_ids, transaction.store.read_rows(table, list(item_ids.values())), strict=True)
        arms_by_item = {item_key: np.frombuffer(row, ARM) for item_key, row in rows if row}

        # Try each response under each known headline, and keep the one that its ranking showed.
        headlines = {
            (item, headline) for item, arms in arms_by_item.items() for headline in arms["headline"].tolist()
        }
        headlines.update(feed_facts[["item", "headline"]].tolist())
        candidates = _repeat_per_headline(feed_responses, headlines)
        candidate_keys = _make_exposure_keys(candidates)
        was_shown = (deduplication_table.get_counts(candidate_keys) > 0) | np.isin(
            candidate_keys, exposure_keys
        )

        updated_arms = _add_facts_to_arms(arms_by_item, np.concatenate([feed_facts, candidates[was_shown]]))
        transaction.put_rows(table, {item_ids[item]: arms.tobytes() for item, arms in updated_arms.items()})
    return exposure_keys


def _make_exposure_keys(facts: Records) -> Keys:
    """Each key records that a ranking showed an item under a headline."""
    return derive_keys(facts["headline"], facts["ranking"], facts["item"], facts["feed"])


def _credit_earlier_responses(exposures: Records, deduplication_table: DeduplicationTable) -> list[Records]:
    """Facts for the responses to `exposures` that earlier commits counted before the headline was known."""
    clicks, satisfactions = (
        exposures[mask] for mask in find_earlier_responses(exposures, deduplication_table)
    )
    clicks["kind"], satisfactions["kind"] = CLICK, SATISFACTION
    return [clicks, satisfactions]


def _repeat_per_headline(responses: Records, headlines: set[tuple[int, int]]) -> Records:
    """A copy of each response for each headline of its item. `headlines` holds (item, headline) keys."""
    item_keys, headline_keys = np.array(sorted(headlines), np.uint64).reshape(-1, 2).T
    starts = np.searchsorted(item_keys, responses["item"])
    counts: Ints = np.searchsorted(item_keys, responses["item"], "right") - starts
    copies = responses.repeat(counts)
    first_copy_indexes = counts.cumsum() - counts
    copies["headline"] = headline_keys[np.arange(len(copies)) + (starts - first_copy_indexes).repeat(counts)]
    return copies


def _add_facts_to_arms(arms_by_item: dict[int, Records], facts: Records) -> dict[int, Records]:
    """For each item key in `facts`, its updated array of ARM, with the most recently used headline last."""
    _, first_indexes, pair_indexes = np.unique(
        derive_keys(facts["item"], facts["headline"]), return_index=True, return_inverse=True
    )
    increments = np.zeros((len(first_indexes), READING), np.int64)
    np.add.at(increments, (pair_indexes, facts["kind"]), facts["amount"].astype(np.int64))
    pairs = facts[["item", "headline"]][first_indexes].tolist()
    counts_by_item: dict[int, dict[int, list[int]]] = {}
    for (item, headline), increment in zip(pairs, increments.tolist(), strict=True):
        if item not in counts_by_item:
            counts_by_item[item] = {
                arm[0]: arm[1:] for arm in arms_by_item.get(item, np.zeros(0, ARM)).tolist()
            }
        previous_counts = counts_by_item[item].pop(headline, (0, 0, 0))
        counts_by_item[item][headline] = [a + b for a, b in zip(previous_counts, increment, strict=True)]
    return {
        item: np.array(
            [(headline, *counts) for headline, counts in arms.items()][-MAX_HEADLINES_PER_ITEM:], ARM
        )
        for item, arms in counts_by_item.items()
    }
