"""Links each click to an exposure, and each satisfaction to a click, by their ranking or their visitor.

Whichever of two events arrives second finds the other in the deduplication window. visits.py converts the
resulting changes to each visit into adjustments to the score.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.facts import (
    ADJUSTMENT,
    CLICK,
    EXPOSURE,
    FLAG_DEFERRED,
    FLAG_STATED,
    FLAG_UNLINKED,
    SATISFACTION,
    concatenate_facts,
)
from unbait.stream.counting import rule_keys
from unbait.stream.counting.deduplication_table import DeduplicationUpdate
from unbait.stream.events.hashing import find_keys

from . import visits

_LINK = np.dtype([("visit", "<u8"), ("time", "<f8")])
"""Stored for a (ranking, item): the visit of its click, or of a satisfaction that preceded the click."""
_CANCELLATION = ADJUSTMENT
"""The fact kind in the key of a cancellation's link."""


def attribute_responses(
    facts: Records,
    item_keys: Keys,
    visit_keys: Keys,
    is_first: Mask,
    is_in_totals: Mask,
    update: DeduplicationUpdate,
) -> Records:
    """Defer, in place in `facts`, each response that has a ranking or a visitor. Returns their adjustments.

    Each array has one element per fact. `is_first` and `is_in_totals` are those of DeduplicatedFacts.
    """
    kinds, flags = facts["kind"].copy(), facts["flags"].copy()
    is_unlinked, is_single = flags & FLAG_UNLINKED != 0, flags & FLAG_STATED == 0
    responses = np.flatnonzero(is_single & ((kinds == CLICK) | (kinds == SATISFACTION)))
    is_deferred = ~is_unlinked[responses] | (facts["amount"][responses] < 0)
    # `apply_changes` clears FLAG_UNLINKED on each response that it finds a trial for.
    facts["flags"][responses[is_deferred]] |= FLAG_DEFERRED | FLAG_UNLINKED

    # Training applies its own caps, so it needs the facts of a known visitor that the totals exclude.
    excluded = np.flatnonzero(~is_in_totals)
    is_needed = (facts["user"][excluded] != 0) & (is_unlinked[excluded] | (facts["amount"][excluded] < 0))
    training_facts: Records = facts.take(excluded[is_needed])
    training_facts["kind"] += ADJUSTMENT

    rankings = facts["ranking"].copy()
    is_linkable = is_single & ~is_unlinked & (is_first | (rankings == 0))
    if not is_linkable.any():
        return training_facts
    exposures, clicks, ratings = (
        np.flatnonzero(is_linkable & (kinds == kind)) for kind in (EXPOSURE, CLICK, SATISFACTION)
    )
    amounts = facts["amount"][ratings]
    satisfactions, cancellations = ratings[amounts > 0], ratings[amounts < 0]

    views = rule_keys.make_view_prefixes(rankings, item_keys) if rankings.any() else rankings
    linker = _ResponseLinker(views, item_keys, visit_keys, facts["time"], update)
    changes = [
        *linker.link_clicks(clicks, exposures),
        *linker.link_satisfactions(satisfactions, cancellations, clicks),
        *linker.link_to_previous_day(satisfactions, cancellations, facts["user"]),
    ]
    changed_visits = np.concatenate([change["visit"] for change in changes])
    changes.append(linker.count_exposures(exposures, changed_visits))
    # As bytes, since numpy would copy records field by field.
    all_changes = np.concatenate([change.view(np.uint8) for change in changes]).view(visits.VISIT_CHANGE)
    return concatenate_facts([training_facts, visits.apply_changes(all_changes, facts, update)])


@dataclass(frozen=True)
class _ResponseLinker:
    """Columns of a batch's facts. Methods take indexes into them, and return `visits.VISIT_CHANGE` rows."""

    views: Keys
    """The prefix of the keys of each fact's (ranking, item), or 0 if it names no ranking."""
    item_keys: Keys
    visit_keys: Keys
    times: Floats
    update: DeduplicationUpdate

    def link_clicks(self, clicks: Ints, exposures: Ints) -> Iterator[Records]:
        """A click is a ranked click if its (ranking, item) has an exposure, in any batch."""
        exposures = self._select_ranked(exposures)
        is_exposed = self.update.table.get_counts(self._make_view_keys(clicks, EXPOSURE)) > 0
        matches = find_keys(self.views[clicks], self.views[exposures])
        is_exposed[matches[matches >= 0]] = True
        yield self._make_changes(clicks, np.where(is_exposed, visits.RANKED_CLICKS, visits.OTHER_CLICKS))
        self._put_links(self._select_ranked(clicks), CLICK)

        # Reclassify each click that an earlier batch counted without its exposure.
        late_exposures, links = self._get_links(exposures, CLICK)
        yield self._make_changes(late_exposures, visits.RANKED_CLICKS, links)
        yield self._make_changes(late_exposures, visits.OTHER_CLICKS, links, delta=-1)

    def link_satisfactions(self, satisfactions: Ints, cancellations: Ints, clicks: Ints) -> Iterator[Records]:
        """A like or dislike that names a ranking belongs to the visit of that ranking's click, if any."""
        clicks = self._select_ranked(clicks)
        yield self._make_changes(satisfactions[self.views[satisfactions] == 0], visits.SATISFACTIONS)
        yield self._make_changes(cancellations, visits.CANCELLATIONS)
        for indexes, kind, count_index in (
            (self._select_ranked(satisfactions), SATISFACTION, visits.RANKED_SATISFACTIONS),
            (self._select_ranked(cancellations), _CANCELLATION, visits.CANCELLATIONS),
        ):
            # The click is in this batch.
            matches = find_keys(self.views[clicks], self.views[indexes])
            links = self._make_links(clicks[matches[matches >= 0]])
            yield self._make_changes(indexes[matches >= 0], count_index, links)

            # The click was in an earlier batch.
            linked, links = self._get_links(indexes[matches < 0], CLICK)
            yield self._make_changes(linked, count_index, links)

            # The click has not arrived, so the response counts in its own visit until it does.
            early = np.setdiff1d(indexes[matches < 0], linked, assume_unique=True)
            yield self._make_changes(early, count_index)
            self._put_links(early, kind)

            # The response was in an earlier batch, and now moves to the visit of its click.
            late_clicks, links = self._get_links(clicks, kind)
            yield self._make_changes(late_clicks, count_index, links, delta=-1)
            yield self._make_changes(late_clicks, count_index)

    def link_to_previous_day(
        self, satisfactions: Ints, cancellations: Ints, users: Keys
    ) -> Iterator[Records]:
        """A like or dislike that names no ranking may refer to a click on the previous day."""
        for indexes, count_index in (
            (satisfactions, visits.LATE_SATISFACTIONS),
            (cancellations, visits.CANCELLATIONS),
        ):
            indexes = indexes[self.views[indexes] == 0]
            changes = self._make_changes(indexes, count_index)
            previous_day = self.times[indexes] - rule_keys.DAY_SECONDS
            changes["visit"] = rule_keys.make_visit_keys(
                users[indexes], self.item_keys[indexes], previous_day
            )
            yield changes

    def count_exposures(self, exposures: Ints, changed_visits: Keys) -> Records:
        """Count the `exposures` of the visits that have a state, which are those with a response."""
        exposures = exposures[self.visit_keys[exposures] != 0]
        keys = self.visit_keys[exposures]
        has_state = self.update.table.get_values(keys)[0] | (find_keys(changed_visits, keys) >= 0)
        return self._make_changes(exposures[has_state], visits.EXPOSURES)

    def _select_ranked(self, indexes: Ints) -> Ints:
        return indexes[self.views[indexes] != 0]

    def _make_view_keys(self, indexes: Ints, kind: int) -> Keys:
        return rule_keys.derive_view_keys(self.views[indexes], kind)

    def _make_links(self, indexes: Ints) -> Records:
        """Links to the facts' own visits. For an anonymous visitor, the (ranking, item) is the visit."""
        links, keys = np.empty(len(indexes), _LINK), self.visit_keys[indexes]
        if len(anonymous := np.flatnonzero(keys == 0)):
            keys[anonymous] = self._make_view_keys(indexes[anonymous], EXPOSURE)
        links["visit"], links["time"] = keys, self.times[indexes]
        return links

    def _put_links(self, indexes: Ints, kind: int) -> None:
        self.update.put_values(self._make_view_keys(indexes, kind), self._make_links(indexes))

    def _get_links(self, indexes: Ints, kind: int) -> tuple[Ints, Records]:
        """Those `indexes` whose (ranking, item) has a link of this `kind` in the table, and the links."""
        is_found, links = self.update.table.get_values(self._make_view_keys(indexes, kind))
        return indexes[is_found], links[is_found].view(_LINK)

    def _make_changes(
        self, indexes: Ints, count_index: Ints | int, links: Records | None = None, delta: int = 1
    ) -> Records:
        """One change for each of `indexes`, to the visit in `links`, or by default to the fact's own."""
        changes = np.empty(len(indexes), visits.VISIT_CHANGE)
        if len(indexes):
            links = self._make_links(indexes) if links is None else links
            changes["visit"], changes["time"] = links["visit"], links["time"]
            changes["fact_index"], changes["count_index"], changes["delta"] = indexes, count_index, delta
        return changes
