"""The counterfactual model in torch: features, training, and export to numpy arrays."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .recommender.estimator import CounterfactualRecommender

__all__ = ["CounterfactualRecommender"]


def __getattr__(name: str) -> object:
    """Import the recommender on first use, so that importing another module here does not load torch."""
    if name != "CounterfactualRecommender":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .recommender.estimator import CounterfactualRecommender

    return CounterfactualRecommender
