"""The part of each item's vector that makes its score depend on the visitor. All feeds share one table."""

import copy
from typing import Self

import numpy as np

from unbait.scoring.arrays import Floats, Ints, ensure_capacity
from unbait.scoring.model import ModelArtifact
from unbait.scoring.visit_model import EMBEDDING_SIZE

from .partition import ItemPartition


class PersonalVectors:
    """Factors and embeddings under one `model`, by row. The last row, −1, is an unknown item.

    Factors are stored less those of `model.reference`, so that a row of zeros is an average item.
    """

    def __init__(self, model: ModelArtifact) -> None:
        self._model = model
        self.factor_origin: Floats = model.reference[model.factor_columns]
        """What was subtracted from `factors`."""
        self.factors: Floats = np.zeros((1, 3 * model.rank), np.float32)
        self.embeddings: Floats = np.zeros((1, model.embedding_size or EMBEDDING_SIZE), np.float32)
        self._row_count = 1
        """No later row has been written."""
        self._partition: ItemPartition | None = None

    def reserve_rows(self, row_count: int) -> None:
        """Make room for `row_count` rows."""
        self.factors = ensure_capacity(self.factors, row_count + 1)
        self.embeddings = ensure_capacity(self.embeddings, row_count + 1)

    def update_rows(self, rows: Ints, vectors: Floats | None, embeddings: Floats | None = None) -> None:
        """Store the model `vectors` of `rows`, and `embeddings` in place of the model's. None keeps them."""
        if not len(rows) or (vectors is None and embeddings is None):
            return
        self._row_count = max(self._row_count, int(rows.max()) + 1)
        self.reserve_rows(self._row_count)
        model = self._model
        if vectors is not None:
            self.factors[rows] = vectors[:, model.factor_columns] - self.factor_origin
            if model.embedding_size:
                self.embeddings[rows] = vectors[:, model.embedding_columns]
        if embeddings is not None:
            self.embeddings[rows] = embeddings
        if self._partition:
            self._partition.update_rows((self.factors, self.embeddings), rows)

    def clear_rows(self, rows: Ints) -> None:
        """Make `rows` average items."""
        if len(rows := rows[rows < self._row_count]):
            self.factors[rows] = 0
            self.update_rows(rows, None, np.zeros((len(rows), self.embeddings.shape[1]), np.float32))

    def get_partition(self) -> ItemPartition:
        """Return the partition of `factors` and `embeddings`. The first call fits it."""
        if not self._partition:
            self._partition = ItemPartition((self.factors, self.embeddings), self._row_count)
        return self._partition

    def renew_partition(self) -> Self:
        """Return `self`, or if its partition is outdated, a successor that has the same rows and none."""
        if not (self._partition and self._partition.is_outdated(self._row_count)):
            return self
        successor = copy.copy(self)
        successor._partition = None
        return successor
