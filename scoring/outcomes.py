"""Joins clicks and satisfactions to the exposures that led to them."""

from collections.abc import Sequence

import numpy as np

from .arrays import Floats, Ints, Keys, Mask, Records
from .facts import (
    ADJUSTMENT,
    CLICK,
    EXPOSURE,
    FACT,
    FLAG_DEFERRED,
    FLAG_SHARED,
    FLAG_STATED,
    FLAG_UNLINKED,
    FLAG_UNRATED,
    SATISFACTION,
    HeadlineVariant,
    has_flag,
)
from .linkage import measure_linkage

OUTCOME = np.dtype(
    [
        ("time", "<f8"),
        ("feed", "<u8"),
        ("item", "<u8"),
        ("user", "<u8"),
        ("ranking", "<u8"),
        ("headline", "<u8"),
        ("position", "<u2"),
        ("propensity", "<f4"),
        ("flags", "u1"),
        ("layout", "<u4"),
        ("context", "<u4"),
        ("exposures", "<f8"),  # 0 for a click with no exposure
        ("clicks", "<f8"),
        ("unrated", "<f8"),  # the part of `clicks` with FLAG_UNRATED
        ("satisfied", "<f8"),
        ("stated_satisfied", "<f8"),  # the part of `satisfied` with FLAG_STATED
        ("delay", "<f4"),  # seconds from the exposure to its satisfaction
    ]
)
_COPIED_FIELDS = [name for name in OUTCOME.names or () if name in (FACT.names or ())]


def mix_key_columns(*columns: Keys) -> Keys:
    """Hash each row of `columns` to one key, with the SplitMix64 finalizer.

    The result must stay stable, because it assigns users to the holdout.
    """
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key ^= column
        key += np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(30)
        key *= np.uint64(0xBF58476D1CE4E5B9)
        key ^= key >> np.uint64(27)
        key *= np.uint64(0x94D049BB133111EB)
        key ^= key >> np.uint64(31)
    return key


def concatenate_outcomes(parts: Sequence[Records]) -> Records:
    """Concatenate contiguous OUTCOME arrays as bytes. numpy would copy records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(OUTCOME)


def assign_headlines(outcomes: Records, variants: Sequence[HeadlineVariant]) -> Keys:
    """Return each outcome's `headline`, or else that of its item's first variant to end after it, or 0."""
    headlines: Keys = outcomes["headline"].copy()
    if ended := [variant for variant in variants if variant.end_time > 0]:
        items, variant_headlines = np.array([variant[:2] for variant in ended], np.uint64).T
        end_times = np.array([variant.end_time for variant in ended])
        rows = np.flatnonzero((headlines == 0) & np.isin(outcomes["item"], items))
        times = outcomes["time"][rows]
        # With negated times, the last variant up to a row is the first to end after it.
        nearest = find_nearest(items, -np.nextafter(end_times, 0), outcomes["item"][rows], -times)
        headlines[rows] = variant_headlines[nearest] * (times < end_times[nearest])
    return headlines


def join_outcomes(facts: Records, keep_unmatched: bool = False) -> Records:
    """Return an OUTCOME for each exposure in `facts`, and for each click with no exposure, in time order.

    A satisfaction is added to the outcome of its click, and is dropped if it has no click. With
    `keep_unmatched`, it then gets a row with no exposure and no click.
    """
    exposures, clicks = (facts.compress(facts["kind"] == kind) for kind in (EXPOSURE, CLICK))
    click_outcome, click_is_linked = _match_responses(clicks, exposures, _is_unlinkable(exposures))
    orphans = np.flatnonzero((click_outcome < 0) & ~clicks["capped"])
    click_outcome[orphans] = len(exposures) + np.arange(len(orphans))
    is_kept = click_outcome >= 0
    clicks, click_is_linked, click_outcome = clicks[is_kept], click_is_linked[is_kept], click_outcome[is_kept]
    is_orphan = click_outcome >= len(exposures)

    outcomes = np.zeros(len(exposures) + len(orphans), OUTCOME)
    outcomes[_COPIED_FIELDS][: len(exposures)] = exposures[_COPIED_FIELDS]
    outcomes[_COPIED_FIELDS][len(exposures) :] = clicks.compress(is_orphan)[_COPIED_FIELDS]
    outcomes["exposures"][: len(exposures)] = exposures["amount"]
    outcomes["clicks"] = np.bincount(click_outcome, clicks["amount"], len(outcomes))
    is_unrated = has_flag(clicks, FLAG_UNRATED)
    outcomes["unrated"] = np.bincount(click_outcome, clicks["amount"] * is_unrated, len(outcomes))

    accepts_unlinked = ~(click_is_linked | has_flag(clicks, FLAG_STATED)) | is_unrated
    accepts_unlinked &= ~is_orphan | _is_unlinkable(clicks)
    unmatched = _add_satisfactions(outcomes, facts, clicks, click_outcome, accepts_unlinked)
    if keep_unmatched:
        outcomes = concatenate_outcomes([outcomes, _convert_satisfactions(unmatched)])
    return outcomes.take(np.argsort(outcomes["time"], kind="stable"))


def _add_satisfactions(
    outcomes: Records, facts: Records, clicks: Records, click_outcome: Ints, accepts_unlinked: Mask
) -> Records:
    """Fill in the satisfaction fields of `outcomes`, and return the counted satisfactions with no click.

    A linked click is satisfied at most once.
    """
    # Among adjustments, those with a user are the cancellations and satisfactions that the totals left out.
    kind = np.where(facts["user"] != 0, facts["kind"] % ADJUSTMENT, facts["kind"])
    satisfactions = facts.compress(kind == SATISFACTION)
    click, is_linked = _match_responses(satisfactions, clicks, accepts_unlinked)
    amount, is_matched = satisfactions["amount"], click >= 0
    is_linked &= is_matched
    is_summed = is_matched & ~is_linked & (amount > 0)
    uncancelled = np.setdiff1d(click[is_linked & (amount > 0)], click[is_linked & (amount < 0)])
    outcomes["satisfied"] = np.bincount(click_outcome[click[is_summed]], amount[is_summed], len(outcomes))
    outcomes["satisfied"] += np.bincount(click_outcome[uncancelled], minlength=len(outcomes))
    is_stated = is_summed & has_flag(satisfactions, FLAG_STATED)
    outcomes["stated_satisfied"] = np.bincount(
        click_outcome[click[is_stated]], amount[is_stated], len(outcomes)
    )
    rows = click_outcome[click[is_matched]]
    outcomes["delay"][rows] = np.maximum(satisfactions["time"][is_matched] - outcomes["time"][rows], 0)
    return satisfactions.compress(~is_matched & (satisfactions["kind"] == SATISFACTION))


def _convert_satisfactions(satisfactions: Records) -> Records:
    outcomes = np.zeros(len(satisfactions), OUTCOME)
    outcomes[_COPIED_FIELDS] = satisfactions[_COPIED_FIELDS]
    outcomes["satisfied"] = satisfactions["amount"]
    outcomes["stated_satisfied"] = satisfactions["amount"] * has_flag(satisfactions, FLAG_STATED)
    return outcomes


def _match_responses(responses: Records, trials: Records, accepts_unlinked: Mask) -> tuple[Ints, Mask]:
    """Return each response's index in `trials` or −1, and whether a ranking or a visitor links the two.

    As in linkage.py, an unlinked response matches a trial of its item that `accepts_unlinked`, or any single
    trial in a feed that rarely links its responses. A stated total matches the trial from the same event.
    """
    trial_index = np.full(len(responses), -1)

    def match_on(names: tuple[str, ...], response_mask: Mask, trial_mask: Mask) -> None:
        unmatched, candidates = np.flatnonzero(response_mask & (trial_index < 0)), np.flatnonzero(trial_mask)
        if not len(unmatched):
            return
        trial_keys, response_keys = (
            mix_key_columns(*(facts[name][rows] for name in ("feed", "item", *names)))
            for facts, rows in ((trials, candidates), (responses, unmatched))
        )
        is_possible = _select_possible_members(trial_keys, response_keys)
        candidates, trial_keys = candidates[is_possible], trial_keys[is_possible]
        if len(candidates):
            nearest = find_nearest(
                trial_keys, trials["time"][candidates], response_keys, responses["time"][unmatched]
            )
            trial_index[unmatched] = np.where(nearest >= 0, candidates[nearest], -1)

    is_stated, is_single_trial = has_flag(responses, FLAG_STATED), ~has_flag(trials, FLAG_STATED)
    has_visitor = ~is_stated & (responses["user"] != 0) & ~has_flag(responses, FLAG_SHARED)
    match_on(("ranking",), responses["ranking"] != 0, is_single_trial)
    match_on(("user", "headline"), has_visitor & (responses["headline"] != 0), is_single_trial)
    match_on(("user",), has_visitor, is_single_trial)
    # Counting may have linked a response to a trial that is not among `trials`. No other is then its trial.
    is_linked = (trial_index >= 0) | (responses["flags"] & (FLAG_DEFERRED | FLAG_UNLINKED) == FLAG_DEFERRED)
    match_on(("user", "headline"), is_stated, ~is_single_trial)
    match_on((), is_stated & (responses["user"] == 0), np.ones(len(trials), bool))

    is_unlinked, is_available = ~is_stated & ~is_linked & ~responses["capped"], accepts_unlinked.copy()
    for feed in np.unique(responses["feed"][is_unlinked]):
        is_linkable = (trials["feed"] == feed) & is_single_trial & ~accepts_unlinked
        in_feed = (responses["feed"] == feed) & (is_linked | is_unlinked)
        items, item_index = np.unique(responses["item"][in_feed], return_inverse=True)
        linked, unlinked = (
            np.bincount(item_index, mask[in_feed], len(items)) for mask in (is_linked, is_unlinked)
        )
        if measure_linkage(linked, unlinked, np.isin(items, trials["item"][is_linkable]) * 1.0) < 0.5:
            is_available |= is_linkable
    match_on(("user", "headline"), is_unlinked, is_available)
    match_on((), is_unlinked, is_available)
    return trial_index, is_linked


def _select_possible_members(keys: Keys, members: Keys) -> Mask:
    """Select the `keys` that are among `members`, and a few others. Most trials then need no sorting."""
    mask = np.uint64((16 << len(members).bit_length()) - 1)
    bitmap = np.zeros(int(mask) + 1, bool)
    bitmap[members & mask] = True
    return bitmap[keys & mask]


def _is_unlinkable(facts: Records) -> Mask:
    """Return which `facts` no response can be linked to. Format 1 stored no FLAG_UNLINKED."""
    is_anonymous = (facts["user"] == 0) & (facts["ranking"] == 0) & ~has_flag(facts, FLAG_STATED)
    is_unlinkable: Mask = is_anonymous | (facts["flags"] & (FLAG_UNLINKED | FLAG_DEFERRED) == FLAG_UNLINKED)
    return is_unlinkable


def find_nearest(keys: Keys, times: Floats, query_keys: Keys, query_times: Floats) -> Ints:
    """Return for each query its key's last row up to its time, else the first row after it, else −1."""
    order = np.lexsort((np.concatenate([times, query_times]), np.concatenate([keys, query_keys])))
    is_query = order >= len(keys)
    rows, preceding_count = order[~is_query], np.empty(len(query_keys), np.int64)
    preceding_count[order[is_query] - len(keys)] = np.cumsum(~is_query)[is_query]
    before = rows[np.maximum(preceding_count - 1, 0)]
    after = rows[np.minimum(preceding_count, len(rows) - 1)]
    return np.where(keys[before] == query_keys, before, np.where(keys[after] == query_keys, after, -1))
