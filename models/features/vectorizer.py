"""Converts fields to sparse features, in groups: one for each field and encoding of it.

Each group has about unit norm and gets its own prior variance, so that training can learn which fields
matter. Each value is encoded by its own type, so a field of mixed types needs no special case.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats, Ints, Keys
from unbait.scoring.facts import Fields
from unbait.scoring.model import find_key_indexes

from .text import NGRAM_KINDS, hash_ngrams, hash_tokens, load_sentence_encoder

FeatureGroup = tuple[str, str]
"""A field's name and the name of its encoding. A stored encoder holds both."""
CONSTANT_GROUP: FeatureGroup = ("", "constant")

BIN_COUNT = 8
QUANTILE_STEPS = 32
MAX_GROUP_SIZE = 50_000
MAX_EMBEDDING_LENGTH = 4_096
MAX_MAGNITUDE = 1e30


class SparseEntries(NamedTuple):
    """One group's nonzero features in coordinate form, with `keys` in place of column indexes."""

    rows: Ints
    keys: Keys
    values: Floats


@dataclass
class FieldVectorizer:
    """Maps records of fields to a sparse matrix by [record, feature]."""

    text_encoder: str | None = None
    device: str = "cpu"
    vocabulary: dict[FeatureGroup, Keys] = field(default_factory=dict)
    scales: dict[FeatureGroup, Floats] = field(default_factory=dict)
    """A number's quantiles, or an embedding's median norm."""

    def fit_transform(self, records: Sequence[Fields]) -> csr_array:
        """Learn the vocabulary and scales from `records`, and return their features."""
        entries = dict(self._extract_entries(records, fit_scales=True))
        for group, (_, keys, _) in sorted(entries.items()):
            distinct, counts = np.unique(keys, return_counts=True)
            most_common = np.argsort(-counts, kind="stable")[:MAX_GROUP_SIZE]
            # A feature of only one record is collinear with that record's residual.
            if (kept := most_common[(counts[most_common] > 1) | (group == CONSTANT_GROUP)]).size:
                self.vocabulary[group] = np.sort(distinct[kept])
        return self._build_matrix(entries, len(records))

    def transform(self, records: Sequence[Fields]) -> csr_array:
        """Return the features of `records`, without those that are not in the vocabulary."""
        return self._build_matrix(dict(self._extract_entries(records, fit_scales=False)), len(records))

    @property
    def column_groups(self) -> Ints:
        """For each column, the index of its group in `vocabulary`."""
        return np.repeat(np.arange(len(self.vocabulary)), [len(keys) for keys in self.vocabulary.values()])

    def _build_matrix(self, entries: dict[FeatureGroup, SparseEntries], row_count: int) -> csr_array:
        parts, column_count = [(np.zeros(0, np.float32), np.zeros(0, int), np.zeros(0, int))], 0
        for group, known_keys in self.vocabulary.items():
            if group in entries:
                rows, keys, values = entries[group]
                kept = (columns := find_key_indexes(known_keys, keys)) >= 0
                parts.append((values[kept].astype(np.float32), rows[kept], column_count + columns[kept]))
            column_count += len(known_keys)
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, (rows, columns)), shape=(row_count, column_count))

    def _extract_entries(
        self, records: Sequence[Fields], fit_scales: bool
    ) -> Iterator[tuple[FeatureGroup, SparseEntries]]:
        tokens: dict[FeatureGroup, dict[int, Keys]] = defaultdict(dict)
        numbers: dict[FeatureGroup, dict[int, float]] = defaultdict(dict)
        vectors: dict[FeatureGroup, dict[int, Floats]] = defaultdict(dict)
        sentences: dict[str, dict[int, str]] = defaultdict(dict)
        for row, record in enumerate(records):
            for name, value in record.items():
                values = [value] if isinstance(value, str | int | float) else value
                if categories := [str(each) for each in map(_to_category, values) if each != ""]:
                    tokens[name, "values"][row] = hash_tokens(categories)
                if isinstance(value, str) and (ngrams := hash_ngrams(value)):
                    for kind, keys in zip(NGRAM_KINDS, ngrams, strict=True):
                        tokens[name, kind][row] = keys
                    numbers[name, "length"][row] = len(value)
                    sentences[name][row] = value
                elif isinstance(value, int | float) and not isinstance(value, bool):
                    numbers[name, "number"][row] = _to_finite_float(value)
                elif _is_embedding(values):
                    embedding = list(map(_to_finite_float, values[:MAX_EMBEDDING_LENGTH]))
                    vectors[name, "embedding"][row] = np.array(embedding)
        if self.text_encoder:
            encode = load_sentence_encoder(self.text_encoder, self.device)
            for name, texts in sentences.items():
                vectors[name, "meaning"] = dict(zip(texts, encode(list(texts.values())), strict=True))

        row_count = len(records)
        yield (
            CONSTANT_GROUP,
            SparseEntries(np.arange(row_count), np.zeros(row_count, np.uint64), np.ones(row_count)),
        )
        for group, bags in tokens.items():
            sizes = np.array([len(bag) for bag in bags.values()])
            rows, weights = np.repeat(list(bags), sizes), np.repeat(sizes, sizes) ** -0.5
            yield group, SparseEntries(rows, np.concatenate(list(bags.values())), weights)
        for group, column in numbers.items():
            yield from self._encode_numbers(group, column, fit_scales)
        for group, embeddings in vectors.items():
            yield from self._encode_embeddings(group, embeddings, fit_scales)

    def _encode_numbers(
        self, group: FeatureGroup, column: dict[int, float], fit_scales: bool
    ) -> Iterator[tuple[FeatureGroup, SparseEntries]]:
        """Yield each number's standardized quantile, which is robust to outliers, and a spline of it."""
        rows, numbers = np.array(list(column)), np.array(list(column.values()))
        if fit_scales:
            self.scales[group] = np.quantile(numbers, np.linspace(0, 1, QUANTILE_STEPS + 1))
        if group not in self.scales:
            return
        knots, first, counts = np.unique(self.scales[group], return_index=True, return_counts=True)
        quantile = np.interp(numbers, knots, (first + (counts - 1) / 2) / QUANTILE_STEPS)
        yield group, SparseEntries(rows, np.zeros(len(rows), np.uint64), (quantile - 0.5) * 12**0.5)
        if group[1] == "length":  # A spline would identify templates by their length, not their words.
            return
        bins, fraction = np.divmod(quantile * (BIN_COUNT - 1), 1)
        keys = np.concatenate([bins, bins + 1]).astype(np.uint64)
        yield (
            (group[0], f"{group[1]} bins"),
            SparseEntries(np.tile(rows, 2), keys, np.append(1 - fraction, fraction)),
        )

    def _encode_embeddings(
        self, group: FeatureGroup, embeddings: dict[int, Floats], fit_scales: bool
    ) -> Iterator[tuple[FeatureGroup, SparseEntries]]:
        """Yield each embedding over the median norm, clipped to a norm of 4."""
        sizes = np.array([len(vector) for vector in embeddings.values()])
        norms = np.array([np.linalg.norm(vector) for vector in embeddings.values()], float)
        if fit_scales and norms.any():
            self.scales[group] = np.median(norms[norms > 0], keepdims=True)
        if group in self.scales:
            scale = np.repeat(np.maximum(self.scales[group], norms / 4), sizes)
            keys = np.concatenate([np.arange(size, dtype=np.uint64) for size in sizes])
            values = np.concatenate(list(embeddings.values())) / scale
            yield group, SparseEntries(np.repeat(list(embeddings), sizes), keys, values)


def _to_category(value: object) -> object:
    """Return `value` as a category, or "" for a fraction. A whole number may be an id."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else ""
    return value


def _is_embedding(values: Sequence[object]) -> bool:
    if any(isinstance(value, float) for value in values):
        return True
    return len(values) > 1 and all(isinstance(value, int) for value in values)


def _to_finite_float(value: object) -> float:
    if not isinstance(value, int | float) or value != value:
        return 0.0
    return float(min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE))
