"""The interface between the simulator and whatever ranks its lists."""

from abc import ABC, abstractmethod

from unbait.stream.events.schema import RankingEntry

from .site import SimulatedSite
from .visits import Slates, VisitBatch, VisitResponses


class RankingPolicy(ABC):
    """Ranks the lists of one episode on `site`. `episode.simulate_batch` shows the order of the calls."""

    def __init__(self, site: SimulatedSite) -> None:
        self.site = site

    def begin_batch(self, batch: VisitBatch) -> None:  # noqa: B027 (an optional hook)
        """Process what happened since the previous batch: catalogue changes, delayed signals, training."""

    @abstractmethod
    def select_slates(self, batch: VisitBatch) -> Slates:
        """Return the list to show in each visit of `batch`."""

    def get_available_entries(self, batch: VisitBatch) -> list[RankingEntry]:
        """Return the items that an unranked page may list, each with the headline to display."""
        return [RankingEntry(self.site.catalog.item_ids[item]) for item in batch.active_items]

    @abstractmethod
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        """Learn from the `responses` to `slates`."""
