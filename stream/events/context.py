"""The context of an exposure or a request, such as its device and region, and the keys that replace it.

Facts and models store these keys, so none of the hash functions here may change.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints, Keys

from . import limits
from .hashing import hash_id
from .normalization import OmittedPart
from .schema import NULL_MARKERS

LAYOUT_NAMES = ("device", "layout")
"""The names whose values select the position curve."""

NAME_SHIFT = 40
"""A pair key, shifted right by this many bits, is the hash of its name."""

type PairKeys = tuple[int, ...]
"""The key of each name:value of a context, sorted."""

_KEY_MODULUS = 2**32 - 1
_encode_json = msgspec.json.Encoder().encode


class ContextKeys(NamedTuple):
    layout_key: int
    """The 32-bit hash of the values of LAYOUT_NAMES, or 0 if the context has neither."""
    context_key: int
    """The 32-bit hash of all pairs, or 0 if there is none."""
    pair_keys: Keys
    """The 64-bit key of each name:value, sorted."""


class ContextColumns(NamedTuple):
    """The contexts of a sequence of events."""

    layout_keys: Ints
    context_keys: Ints
    pair_keys: dict[int, PairKeys]
    """By context key, except 0."""


def hash_context(context: Mapping[str, Any] | None) -> ContextKeys:
    """The keys of the usable pairs of `context`. The order of its pairs does not matter."""
    layout_key, pair_keys = _hash_pairs(normalize_context(dict(context or {}), []))
    return ContextKeys(layout_key, combine_pair_keys(pair_keys), np.array(pair_keys, np.uint64))


def hash_contexts(contexts: Sequence[Any]) -> ContextColumns:
    """As `hash_context` for each of `contexts`, which are JSON values. Equal contexts are hashed once."""
    encodings = list(map(_encode_json, contexts))
    layout_keys, context_keys, pair_table = {}, {}, {}
    for encoding, context in dict(zip(encodings, contexts, strict=True)).items():
        layout_keys[encoding], pair_keys = _hash_pairs(normalize_context(context, []))
        context_keys[encoding] = context_key = combine_pair_keys(pair_keys)
        if context_key:
            pair_table[context_key] = pair_keys
    return ContextColumns(
        np.fromiter(map(layout_keys.__getitem__, encodings), np.uint32, len(encodings)),
        np.fromiter(map(context_keys.__getitem__, encodings), np.uint32, len(encodings)),
        pair_table,
    )


def combine_pair_keys(pair_keys: Iterable[int]) -> int:
    """The 32-bit key of a set of pairs. It is 0 only for the empty set."""
    combined = reduce(operator.xor, pair_keys, 0)
    return combined and combined % _KEY_MODULUS + 1


def normalize_context(context: Any, omitted: list[OmittedPart]) -> dict[str, str]:
    """The usable pairs of the JSON value `context`. Appends what it drops, except nulls, to `omitted`.

    A number or a boolean becomes its JSON text. Of more than MAX_CONTEXT_PAIRS pairs, LAYOUT_NAMES and
    then the first names in alphabetical order remain.
    """
    if not isinstance(context, dict):
        if context not in (None, ""):
            omitted.append(OmittedPart("context", context))
        return {}
    pairs = {}
    for name, value in context.items():
        text = _encode_json(value).decode() if isinstance(value, (int, float)) else value
        if isinstance(text, str) and is_valid_pair(name, text) and text not in NULL_MARKERS:
            pairs[name] = text
        elif value not in (None, ""):
            omitted.append(OmittedPart(f"context.{name[: limits.MAX_CONTEXT_NAME_LENGTH]}", value))
    if len(pairs) > limits.MAX_CONTEXT_PAIRS:
        names = sorted(pairs, key=lambda name: (name not in LAYOUT_NAMES, name))
        omitted += [
            OmittedPart(f"context.{name}", pairs.pop(name)) for name in names[limits.MAX_CONTEXT_PAIRS :]
        ]
    return pairs


def is_valid_pair(name: str, value: str) -> bool:
    """Whether `name` and `value` are not empty, and within their length limits."""
    return (
        0 < len(name) <= limits.MAX_CONTEXT_NAME_LENGTH and 0 < len(value) <= limits.MAX_CONTEXT_VALUE_LENGTH
    )


def _hash_pairs(pairs: dict[str, str]) -> tuple[int, PairKeys]:
    """The layout key and the pair keys of the normalized `pairs`."""
    layout_key = _hash_layout(*map(pairs.get, LAYOUT_NAMES))
    return layout_key, tuple(sorted(map(_hash_pair, pairs, pairs.values(), strict=True)))


@lru_cache(256)
def _hash_layout(*values: str | None) -> int:
    return combine_pair_keys(
        _hash_pair(name, value) for name, value in zip(LAYOUT_NAMES, values, strict=True) if value
    )


@lru_cache(4096)
def _hash_pair(name: str, value: str) -> int:
    return hash_id(name) >> NAME_SHIFT << NAME_SHIFT | hash_id(f"{name}:{value}") >> 64 - NAME_SHIFT
