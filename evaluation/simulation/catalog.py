"""The items of a simulated site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Mask
from unbait.scoring.facts import Scalar
from unbait.stream.events.schema import RankingEntry

from .visits import NO_ITEM, Slates

ItemFields = dict[str, Scalar | list[Scalar]]


class TitleCorrection(NamedTuple):
    time: float
    title: str


@dataclass(frozen=True)
class SimulatedCatalog:
    """Every item that the site will publish, in order of publication."""

    item_ids: Sequence[str]
    fields: Sequence[ItemFields]
    """The `fields` of each item's `item` event. An item that lists `headlines` has its title first."""
    is_bait: Mask
    """The ground truth, shape [item, headline]."""
    published_times: Floats | None = None
    """Unix seconds, shape [item]. None on a site whose items do not age."""
    corrections: Mapping[int, TitleCorrection] = field(default_factory=dict)
    """By item index."""

    def __len__(self) -> int:
        return len(self.item_ids)

    def resolve_entries(self, entries: Sequence[Sequence[RankingEntry]], slot_count: int) -> Slates:
        """Convert lists of item ids and headline texts, each at most `slot_count` long, to indexes.

        An unknown id becomes `NO_ITEM`. An unknown headline, such as one that an editor wrote, has no ground
        truth and resolves to the item's title.
        """
        items = np.full((len(entries), slot_count), NO_ITEM)
        headlines = np.zeros_like(items)
        for visit, slate in enumerate(entries):
            for position, entry in enumerate(slate):
                if (item := self._item_indexes.get(str(entry.id))) is None:
                    continue
                items[visit, position] = item
                texts = self.fields[item].get("headlines")
                if isinstance(texts, list) and entry.headline and entry.headline in texts:
                    headlines[visit, position] = texts.index(entry.headline)
        return Slates(items, headlines, entries)

    def get_bait_mask(self, slates: Slates) -> Mask:
        """Return whether each position of `slates` shows bait, shape [visit, position]."""
        is_bait: Mask = self.is_bait[slates.items, slates.headlines] & (slates.items != NO_ITEM)
        return is_bait

    @cached_property
    def _item_indexes(self) -> dict[str, int]:
        return {item_id: index for index, item_id in enumerate(self.item_ids)}
