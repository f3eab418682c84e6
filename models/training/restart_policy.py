"""Decides when a training must start from nothing.

An update keeps the prior variances, the hyperparameters and the feeds' effects of the last cold start, and
never reads an event twice. These rules bound how stale those can get, and how many events updates can miss.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Records
from unbait.scoring.model import ModelArtifact
from unbait.scoring.outcomes import mix_key_columns

from .options import TrainingOptions

MAX_UPDATES = 100
MAX_GROWTH, GROWTH_ALLOWANCE = 1.5, 20
"""A count of responses may grow to MAX_GROWTH times its value at the cold start, plus GROWTH_ALLOWANCE."""
MAX_LATE_SHARE = 0.02
"""Of the facts. A late fact arrives after a training that is newer than it, so no update reads it."""
TIME_BIN_COUNT = 32

type ResponseCounts = dict[int, list[float]]
"""For each feed and layout: clicks, satisfactions, clicks with a visitor, and clicks with a context."""


@dataclass(frozen=True)
class TrainingLineage:
    """What the trainings up to one model have read."""

    settings: str
    click_variance: float
    """This and `trained_until` identify the model. Unlike its vectors, no edit changes them."""
    trained_until: float
    update_count: int
    """Since the last cold start."""
    responses: ResponseCounts
    """Since the first training. They include those that have left the history."""
    cold_start_responses: ResponseCounts
    late_count: int
    time_edges: Floats
    fact_counts: Ints
    """The histogram of the facts' times, over `time_edges`."""

    @classmethod
    def start(
        cls,
        model: ModelArtifact,
        options: TrainingOptions,
        times: Floats,
        outcomes: Records,
        previous: Self | None,
    ) -> Self:
        """Return the lineage of a `model` from a cold start on `outcomes`, with facts at these `times`."""
        responses = _count_responses(outcomes)
        if previous:
            total = previous._add_responses(outcomes)
            responses = {
                key: np.maximum(counts, total.get(key, 0)).tolist() for key, counts in responses.items()
            }
        histogram = _build_histogram(times, model.trained_until)
        settings = _describe_settings(options)
        return cls(
            settings, model.click_variance, model.trained_until, 0, responses, responses, 0, *histogram
        )

    def extend(self, model: ModelArtifact, times: Floats, outcomes: Records) -> Self:
        """Return the lineage of a `model` from an update with the new ones of `outcomes`."""
        time_edges, fact_counts = _build_histogram(times, model.trained_until)
        return replace(
            self,
            click_variance=model.click_variance,
            trained_until=model.trained_until,
            update_count=self.update_count + 1,
            responses=self._add_responses(outcomes),
            late_count=self._count_late_facts(times),
            time_edges=time_edges,
            fact_counts=fact_counts,
        )

    def describes(self, model: ModelArtifact) -> bool:
        """Return whether this is the lineage of `model`."""
        return (model.trained_until, model.click_variance) == (self.trained_until, self.click_variance)

    def find_restart_reason(self, options: TrainingOptions, times: Floats, outcomes: Records) -> str | None:
        """Return why an update with the new ones of `outcomes` would not do, or None if it would."""
        if _describe_settings(options) != self.settings:
            return "the settings changed"
        if self.update_count >= MAX_UPDATES:
            return f"{MAX_UPDATES} updates followed the last cold start"
        if self._count_late_facts(times) > MAX_LATE_SHARE * len(times):
            return "events arrived that are older than the serving model"
        for key, counts in self._add_responses(outcomes).items():
            limits = MAX_GROWTH * np.array(self.cold_start_responses.get(key, 0.0)) + GROWTH_ALLOWANCE
            if (np.array(counts) > limits).any():
                return "a feed or a layout is new, or its data has grown by half"
        return None

    def _add_responses(self, outcomes: Records) -> ResponseCounts:
        new = _count_responses(outcomes[np.searchsorted(outcomes["time"], self.trained_until, "right") :])
        return self.responses | {
            key: np.add(counts, self.responses.get(key, 0)).tolist() for key, counts in new.items()
        }

    def _count_late_facts(self, times: Floats) -> int:
        """Bins are compared one by one, because old facts also leave the history."""
        added = np.histogram(times, self.time_edges)[0] - self.fact_counts
        return self.late_count + int(np.maximum(added, 0).sum())


def _describe_settings(options: TrainingOptions) -> str:
    return repr(replace(options, device="auto", max_users=1))


def _count_responses(outcomes: Records) -> ResponseCounts:
    clicked = outcomes.compress(outcomes["clicks"] > 0)
    keys, index = np.unique(mix_key_columns(clicked["feed"], clicked["layout"]), return_inverse=True)
    columns = (
        clicked["clicks"],
        clicked["satisfied"],
        *(clicked["clicks"] * (clicked[name] != 0) for name in ("user", "context")),
    )
    counts = np.column_stack([np.bincount(index, values) for values in columns])
    return dict(zip(keys.tolist(), counts.astype(float).tolist(), strict=True))


def _build_histogram(times: Floats, end_time: float) -> tuple[Floats, Ints]:
    sample = np.sort(times[:: len(times) // 1_000 + 1])
    inner_edges = sample[:: len(sample) // TIME_BIN_COUNT + 1]
    edges = np.concatenate([[-np.inf], inner_edges[inner_edges < end_time], [end_time]])
    return edges, np.histogram(times, edges)[0]
