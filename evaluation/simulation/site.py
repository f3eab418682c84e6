"""A simulated site with known ground truth: a catalogue, a visitor model and a traffic schedule.

Clicks follow the position-based model: P(click) = P(position is examined) · P(click | examined).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from unbait.scoring.arrays import Floats, Ints
from unbait.stream.events.schema import RankingEntry

from .catalog import SimulatedCatalog
from .tracking import TrackingConfig
from .visits import NO_ITEM, Slates, VisitBatch, VisitResponses


class ResponseProbabilities(NamedTuple):
    """Shape [visit, item]."""

    click: Floats
    satisfaction: Floats
    """Conditional on a click."""


class Layout(NamedTuple):
    context: dict[str, str]
    """The `context` of the requests and events of a visit with this layout."""
    examination: Floats


class Visitor(NamedTuple):
    """What the site's requests and events say about one visit."""

    user: str | None
    session: str | None = None
    context: dict[str, str] | None = None


class VisitorModel(Protocol):
    def compute_probabilities(
        self, batch: VisitBatch, items: Ints, headlines: Ints | int = 0
    ) -> ResponseProbabilities:
        """Return the true response probabilities of the users of `batch` for items that they examine.

        `items` has shape [visit, item], or [item] if all visits share it. `headlines` broadcasts to it.
        """


@dataclass(frozen=True)
class SimulatedSite:
    seed: int
    catalog: SimulatedCatalog
    user_ids: Sequence[str]
    visitor_model: VisitorModel
    generate_batches: Callable[[], Iterator[VisitBatch]]
    """The traffic schedule. Every call yields the same visits, so policies are compared in pairs."""
    examination: Floats
    """The probability that each position is examined, shape [position]. With `layouts`, their mean."""
    tracking: TrackingConfig
    has_drift: bool = False
    """Whether an item's click probability can change while it is active."""
    response_stream: int = 2
    """The id of the random stream for responses. Seeded results depend on it."""
    layouts: Sequence[Layout] = ()

    @property
    def slot_count(self) -> int:
        return len(self.examination)

    def get_examination(self, batch: VisitBatch) -> Floats:
        """Return the examination probabilities for `batch`, shape [visit, position]."""
        if batch.sessions is None:
            return np.broadcast_to(self.examination, (len(batch.users), self.slot_count))
        return np.array([self.layouts[layout].examination for layout in batch.sessions.layouts])

    def get_visitors(self, batch: VisitBatch) -> list[Visitor]:
        """Return the ids and the context of each visit of `batch`."""
        user_ids = [None if batch.is_anonymous else self.user_ids[user] for user in batch.users]
        if (sessions := batch.sessions) is None:
            return list(map(Visitor, user_ids))
        return [
            Visitor(
                user_id if sessions.is_signed_in[visit] else None,
                f"session{sessions.indexes[visit]}",
                self.layouts[sessions.layouts[visit]].context,
            )
            for visit, user_id in enumerate(user_ids)
        ]

    def compute_slate_probabilities(self, batch: VisitBatch, slates: Slates) -> ResponseProbabilities:
        """Return the true response probabilities for `slates`, including position bias."""
        click, satisfaction = self.visitor_model.compute_probabilities(batch, slates.items, slates.headlines)
        click = np.minimum(click * self.get_examination(batch), slates.items != NO_ITEM)
        return ResponseProbabilities(click, satisfaction)

    def sample_responses(self, batch: VisitBatch, probabilities: ResponseProbabilities) -> VisitResponses:
        """Sample clicks and satisfactions. Every policy gets the same random numbers for a `batch`."""
        rng = np.random.default_rng([self.seed, self.response_stream, batch.number])
        uniforms = rng.random((2, *probabilities.click.shape))
        clicked = uniforms[0] < probabilities.click
        return VisitResponses(clicked, clicked & (uniforms[1] < probabilities.satisfaction))

    def sample_unranked_slates(self, batch: VisitBatch, available: Sequence[RankingEntry]) -> Slates:
        """Draw each visit's list uniformly from `available`, without replacement."""
        rng = np.random.default_rng([self.seed, 6, batch.number])
        entries = [
            [available[index] for index in rng.permutation(len(available))[: self.slot_count].tolist()]
            for _ in batch.users
        ]
        return self.catalog.resolve_entries(entries, self.slot_count)
