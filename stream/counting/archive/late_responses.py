"""Adds each response that was archived separately from its trial to the rows that can hold that trial.

A click's trial is an exposure, and a satisfaction's is a click. They are separated if they left the history
in different batches. The stored rows stay separate, so the order of the batches does not matter.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.counters import DEFAULT_POSITION_CURVE, get_position_bands
from unbait.scoring.facts import FLAG_UNLINKED, has_flag
from unbait.scoring.linkage import MIN_LINKED_SHARE
from unbait.scoring.outcomes import find_nearest, mix_key_columns
from unbait.stream.events.hashing import group_keys

from .sums import COUNT_FIELDS, compute_bucket_starts

_PRIOR_RATE = 1e-3
"""Responses are divided in proportion to the punctual ones, plus this many for each trial."""


class _MatchRule(NamedTuple):
    keys: Keys
    """By row. A response matches the trials with its key, and the latest time up to its own."""
    times: Floats
    is_response: Mask
    is_trial: Mask


def attach_late_responses(archive: Records) -> Records:
    """Return the rows of `archive` as training takes them: with late responses attached, in time order."""
    rows = archive.take(np.argsort(archive["time"], kind="stable"))
    has_exposures = rows["exposures"] > 0
    bucket_starts = compute_bucket_starts(rows["item"].copy(), rows["time"].copy(), coarsen=True)

    examined = rows["exposures"] * DEFAULT_POSITION_CURVE[get_position_bands(rows["position"])]
    is_late = ~has_exposures & (rows["clicks"] > 0)
    for rule in _list_rules(rows, bucket_starts, is_late, has_exposures, "clicks", "exposures"):
        _move_responses(rows, rule, rows["clicks"] + _PRIOR_RATE * examined, is_late)

    has_clicks = rows["clicks"] > 0
    is_late = ~has_exposures & ~has_clicks & (rows["satisfied"] != 0)
    for rule in _list_rules(rows, bucket_starts, is_late, has_clicks, "satisfied", "clicks"):
        _move_responses(rows, rule, np.maximum(rows["satisfied"], 0) + _PRIOR_RATE * rows["clicks"], is_late)

    rows["satisfied"] = np.maximum(rows["satisfied"], 0)
    return rows.compress(has_exposures | has_clicks)


def _list_rules(
    rows: Records, bucket_starts: Floats, is_late: Mask, is_trial: Mask, response_field: str, trial_field: str
) -> Iterator[_MatchRule]:
    """The rules of linkage.py, in order. Each applies to the rows that `is_late` still selects."""
    if not is_late.any():
        return
    item_keys, has_visitor = mix_key_columns(rows["feed"], rows["item"]), rows["user"] != 0
    visit_keys = mix_key_columns(item_keys, rows["user"])
    yield _MatchRule(visit_keys, rows["time"], is_late & has_visitor, is_trial & has_visitor)

    is_unlinked, is_exposed = has_flag(rows, FLAG_UNLINKED), is_trial & (rows["exposures"] > 0)
    yield _MatchRule(item_keys + is_unlinked, bucket_starts, is_late, is_exposed & ~has_visitor)

    feed_indexes = group_keys(rows["feed"].copy()).group_indexes
    trial_counts, linked_counts, unlinked_counts = (
        np.bincount(feed_indexes, rows[name] * mask)
        for name, mask in ((trial_field, is_exposed), (response_field, is_exposed), (response_field, is_late))
    )
    is_rarely_linked = (linked_counts < MIN_LINKED_SHARE * unlinked_counts) & (
        unlinked_counts <= trial_counts
    )
    yield _MatchRule(item_keys, bucket_starts, is_late & is_rarely_linked[feed_indexes], is_exposed)


def _move_responses(rows: Records, rule: _MatchRule, weights: Floats, is_late: Mask) -> None:
    """Divide each matched response among its trials by `weights`. Updates `rows` and `is_late` in place."""
    responses: Ints = np.flatnonzero(rule.is_response)
    trials: Ints = np.flatnonzero(rule.is_trial)
    if not (len(responses) and len(trials)):
        return
    trial_keys: Keys = rule.keys[trials]
    response_keys: Keys = rule.keys[responses]
    has_response: Mask = np.isin(trial_keys, response_keys)
    trials = trials[has_response]
    responses, response_cells, trial_cells = _match_cells(rule, responses, trials)
    trial_weights: Floats = weights[trials]
    cell_weights: Floats = np.bincount(trial_cells, trial_weights)
    shares: Floats = trial_weights / cell_weights[trial_cells]

    response_rows: Records = rows.take(responses)
    is_satisfied: Mask = response_rows["satisfied"] > 0
    response_times: Floats = response_rows["time"] + response_rows["delay"]
    satisfied_cells: Ints = response_cells[is_satisfied]
    satisfaction_times: Floats = np.zeros(len(trials))
    satisfaction_times[satisfied_cells] = response_times[is_satisfied]
    times: Floats = rows["time"]
    delays: Floats = rows["delay"]
    late_delays: Floats = satisfaction_times[trial_cells] - times[trials]
    delays[trials] = np.maximum(delays[trials], late_delays)

    for name in COUNT_FIELDS:
        counts: Floats = rows[name]
        response_counts: Floats = counts[responses]
        cell_counts: Floats = np.bincount(response_cells, response_counts, len(trials))
        added: Floats = shares * cell_counts[trial_cells]
        counts[trials] += added
        counts[responses] = 0
    is_late[responses] = False


def _match_cells(rule: _MatchRule, responses: Ints, trials: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the `responses` that match, their cells, and those of `trials`. A cell is a key and a time."""
    if not len(trials):
        return responses[:0], trials, trials
    keys, times = rule.keys[trials], rule.times[trials]
    trial_cells = group_keys(mix_key_columns(keys, times.view(np.uint64))).group_indexes
    nearest = find_nearest(keys, times, rule.keys[responses], rule.times[responses])
    is_matched = (nearest >= 0) & (times[nearest] <= rule.times[responses])
    return responses[is_matched], trial_cells[nearest[is_matched]], trial_cells
