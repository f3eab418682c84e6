"""The inputs of a training, and the outcomes that a cold start and an update read from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.facts import FLAG_SHARED, Fields, HeadlineVariant, has_flag
from unbait.scoring.model import ModelArtifact
from unbait.scoring.outcomes import concatenate_outcomes, join_outcomes

from .options import TrainingOptions

CONTEXT_FACT_COUNT = 2_000
"""An update also joins this many of the newest old facts, so that a late response finds its exposure."""
PAIR_HASH_BITS = 24


@dataclass(frozen=True)
class TrainingInputs:
    """The arguments of `train_model`."""

    facts: Records
    items: Mapping[int, Fields]
    users: Mapping[int, Fields]
    options: TrainingOptions
    incumbent: ModelArtifact | None
    variants: Sequence[HeadlineVariant]
    published: Mapping[int, float]
    contexts: Mapping[int, Keys]
    archive: Callable[[float], Records] | None

    @cached_property
    def fact_times(self) -> Floats:
        """A contiguous copy, which is faster to scan."""
        return self.facts["time"].copy()

    def load_outcomes(self, since: float = -np.inf) -> tuple[Records, Ints]:
        """Return outcomes in time order, and the indexes of those after `since` that are not archived.

        They include all after `since`, and earlier ones of the same visitor and item, for repeats and caps.
        """
        facts = self.facts if since == -np.inf else self.facts.compress(self._select_facts(since))
        outcomes = join_outcomes(facts)
        is_live = outcomes["time"] > since
        if self.archive and len(archived := self.archive(since)):
            order = np.argsort(np.append(archived["time"], outcomes["time"]), kind="stable")
            outcomes = concatenate_outcomes([np.ascontiguousarray(archived), outcomes]).take(order)
            is_live = np.append(np.zeros(len(archived), bool), is_live)[order]
        return outcomes, np.flatnonzero(is_live)

    def _select_facts(self, since: float) -> Mask:
        facts, times = self.facts, self.fact_times
        is_new = times > since
        if (skipped_count := len(times) - int(is_new.sum()) - CONTEXT_FACT_COUNT) <= 0:
            return np.ones(len(times), bool)
        is_recent = times >= np.partition(times, skipped_count)[skipped_count]
        # A table of hashes is far faster than `np.isin`, and a collision only selects more old facts.
        multiplier = np.uint64(0x9E3779B97F4A7C15)
        pairs = ((facts["user"] * multiplier + facts["item"]) * multiplier) >> np.uint64(64 - PAIR_HASH_BITS)
        new_facts, is_new_pair = facts.compress(is_new), np.zeros(1 << PAIR_HASH_BITS, bool)
        is_new_pair[pairs[is_new][(new_facts["user"] != 0) & ~has_flag(new_facts, FLAG_SHARED)]] = True
        is_selected: Mask = is_recent | is_new_pair[pairs]
        return is_selected
