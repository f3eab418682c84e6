"""One of the network's logits: an item's main effect, plus its factors times the user's."""

from torch import Tensor

from .effects import MainEffects
from .factors import ItemFactors, UserFactors
from .sparse import SegmentIndex, compute_row_dots


class LogitBranch:
    """The layers of one logit, and the examples that it is fitted to. All branches share `user_factors`."""

    def __init__(self, effects: MainEffects, item_factors: ItemFactors, user_factors: UserFactors) -> None:
        self.effects, self.item_factors, self._user_factors = effects, item_factors, user_factors
        self._personal_logits: Tensor | None = None

    def set_indexes(self, users: SegmentIndex, items: SegmentIndex) -> None:
        """Set the user and the item of each example."""
        self.users, self.items, self._personal_logits = users, items, None

    @property
    def personal_logits(self) -> Tensor:
        """Each example's dot product of user factors and item factors, cached until `invalidate_cache`."""
        if self._personal_logits is None:
            self._personal_logits = compute_row_dots(
                self._user_factors.value, self.users.index, self.item_factors.value, self.items.index
            )
        return self._personal_logits

    def invalidate_cache(self) -> None:
        """Discard `personal_logits`. Call this after either set of factors changes."""
        self._personal_logits = None
