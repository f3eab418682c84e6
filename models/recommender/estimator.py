"""The public class. docs/library.md describes its tables."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from unbait.models.device import choose_device
from unbait.models.training.options import TrainingOptions
from unbait.scoring.arrays import Floats

from .click_rates import ClickRatePredictor
from .fields import read_fields
from .fitting import fit_tables
from .ids import Id
from .scores import ScorePredictor
from .state import FittedState
from .table import ColumnNames, Table


class Recommendation(NamedTuple):
    """An item's id, with the type that it had in `fit`, and its debiased score."""

    item: Id
    score: float


class _FittedModel:
    def __init__(self, state: FittedState) -> None:
        self.state, self.scores, self.click_rates = state, ScorePredictor(state), ClickRatePredictor(state)


class CounterfactualRecommender:
    """Ranks items by satisfied clicks, with the training and the score of the daemon.

    `device` is auto, cpu, cuda or cuda:N. `exposure_fields` are the item columns that a user sees before the
    click, besides `title`, `headline`, `teaser`, `thumbnail` and `thumbnail_embedding`. `content_fields`
    removes columns from those five. `text_encoder` names a sentence-transformers model. `rank` is the number
    of factors of a user. The same tables and `seed` give the same model.
    """

    def __init__(
        self,
        device: str = "auto",
        *,
        exposure_fields: Iterable[str] = (),
        content_fields: Iterable[str] = (),
        text_encoder: str | None = None,
        rank: int = TrainingOptions.rank,
        seed: int = 0,
    ) -> None:
        choose_device(device)
        self._options = TrainingOptions(
            device=device,
            exposure_fields=_to_tuple(exposure_fields),
            content_fields=_to_tuple(content_fields),
            text_encoder=text_encoder,
            rank=_require_integer("rank", rank, minimum=1),
            seed=_require_integer("seed", seed, minimum=0),
        )
        self._fitted: _FittedModel | None = None

    def fit(
        self, interactions: Any, items: Any = None, users: Any = None, *, columns: ColumnNames | None = None
    ) -> Self:
        """Train from nothing on pandas, Polars or Arrow tables, and return `self`.

        `interactions` has a row for each exposure, for each click, or for each total of them. `items` and
        `users` have an id column, and any others as features. `columns` maps a role, such as "clicks", to its
        column where the name is not recognized. Raises ValueError, naming the column, for invalid input.
        """
        columns = columns or {}
        item_table, user_table = (
            None if source is None else Table(name, source, columns)
            for name, source in (("items", items), ("users", users))
        )
        state = fit_tables(
            Table("interactions", interactions, columns), item_table, user_table, self._options
        )
        if state.model is None:
            message = f"no model was trained ({state.report['reason']}), so items are ranked by counts alone"
            warnings.warn(message, stacklevel=2)
        self._fitted = _FittedModel(state)
        return self

    @property
    def report(self) -> dict[str, Any]:
        """The training's report: its objective, its hyperparameters and its gain on validation."""
        return self._get_fitted().state.report

    def recommend(
        self, user: Id | None, n: int = 10, *, unclicked: bool = False, exclude: Iterable[Id] = ()
    ) -> list[Recommendation]:
        """Return the `n` items with the highest score for `user`, best first.

        An unknown user, or None, gets the average user's list. `unclicked` leaves out the items that `user`
        clicked in `fit`, and `exclude` leaves out those ids.
        """
        state = (fitted := self._get_fitted()).state
        n, user_index = _require_integer("n", n, minimum=0), state.users.find_index(user, "user")
        excluded = [state.items.find_index(item, "exclude") for item in _to_tuple(exclude)]
        if unclicked and user_index >= 0:
            start, stop = state.clicked.indptr[user_index : user_index + 2]
            excluded += state.clicked.indices[start:stop].tolist()
        allowed = ~np.isin(np.arange(len(state.items)), excluded) if excluded else None
        indexes, scores = fitted.scores.select_top(user_index, min(n, len(state.items)), allowed)
        entries = zip(indexes.tolist(), scores.tolist(), strict=True)
        return [Recommendation(state.items.ids[index], score) for index, score in entries]

    def predict(self, pairs: Any) -> Any:
        """Return the table `pairs`, of users and items, with the columns `click_rate` and `score` added.

        `click_rate` includes the headline's pull, and `score` is the debiased one that `recommend` sorts by.
        An unknown or missing user is the average user, and an unknown item is a new, average one. A list of
        (user, item) tuples gives a Polars table.
        """
        state = (fitted := self._get_fitted()).state
        if isinstance(pairs, list) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            pairs = {"user": [user for user, _ in pairs], "item": [item for _, item in pairs]}
        table = Table("pairs", pairs, state.columns)
        items = state.items.find_indexes(table.get_column(table.require_role("item")))
        users = np.full(len(table), -1)
        if len(state.users):
            users = state.users.find_indexes(table.get_column(table.require_role("user")))
        click_rates, scores = (
            fitted.click_rates.compute_rates(users, items),
            fitted.scores.compute_scores(users, items),
        )
        return table.append_columns({"click_rate": click_rates, "score": scores})

    def predict_headline_pull(self, new_items: Any) -> Floats:
        """Return for each row of `new_items` its click rate over the rate with the average headline.

        The table has columns of the `items` given to `fit`, at least one exposure field among them. It needs
        no ids.
        """
        state = (fitted := self._get_fitted()).state
        table, exposure_fields = Table("new_items", new_items, state.columns), state.options.exposure_fields
        if state.encoder is None:
            raise ValueError(f"headline pull needs a trained model: {state.report['reason']}")
        if not exposure_fields:
            raise ValueError("headline pull needs a `title` column in the items of fit, or exposure_fields")
        if not {name.partition(".")[0] for name in exposure_fields} & set(table.column_names):
            raise ValueError(f"new_items has none of the exposure columns {list(exposure_fields)}")
        trained_names = {name for name, _ in state.encoder.item_projection.vectorizer.vocabulary}
        trained_names |= {name.partition(".")[0] for name in trained_names}
        fields = read_fields(table, [name for name in table.column_names if name in trained_names])
        return fitted.click_rates.compute_pulls(state.encoder.item_projection(dict(enumerate(fields))))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to the file `path`, atomically. It includes user ids and their clicked items."""
        self._get_fitted().state.write_file(Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str], device: str = "auto") -> Self:
        """Read a file that `save` wrote. The format is safetensors and JSON, with no pickle."""
        recommender, state = cls(device), FittedState.read_file(Path(path), device)
        recommender._options, recommender._fitted = state.options, _FittedModel(state)
        return recommender

    def _get_fitted(self) -> _FittedModel:
        if self._fitted is None:
            raise ValueError("the recommender is not fitted: call fit or load first")
        return self._fitted


def _to_tuple[T](values: Iterable[T]) -> tuple[T, ...]:
    """A single string is one value, and not a sequence of characters."""
    single: Any = values
    return (single,) if isinstance(values, str) or not isinstance(values, Iterable) else tuple(values)


def _require_integer(name: str, value: object, minimum: int) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r:.60}")
    return int(value)
