"""Item embeddings that need no training: for use before the first one, and with a model of format 1."""

import re
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from unbait.scoring.arrays import Floats, Keys
from unbait.scoring.facts import Fields, Scalar
from unbait.scoring.visit_model import EMBEDDING_SIZE

HEADLINE_FIELDS = frozenset({"title", "headline", "teaser"})
MAX_FIELD_TOKENS = 32
MAX_CATEGORY_LENGTH = 40
_BLOCK_SIZE = 2_048
_WORD = re.compile(r"\w{4,}")  # Shorter words are mostly function words.


def embed_fields(items: Sequence[Fields]) -> Floats:
    """Return a unit vector by [item, dimension], or zeros for an item with no usable field.

    Each category or word is the 64 signs of its hash, and each field has equal weight. So an inner product is
    the share of fields that two items have in common, with a standard error of 1/8. Headlines count only for
    an item with no other text, because their similarity is partly one of style.
    """
    embeddings = np.zeros((len(items), EMBEDDING_SIZE), np.float32)
    for start in range(0, len(items), _BLOCK_SIZE):
        _embed_block(items[start : start + _BLOCK_SIZE], embeddings[start : start + _BLOCK_SIZE])
    return embeddings


def compute_sign_vectors(keys: Keys) -> Floats:
    """Return the unit vector whose signs are the bits of each of `keys`, by [key, dimension]."""
    bits = np.unpackbits(keys.astype("<u8").view(np.uint8)).reshape(-1, EMBEDDING_SIZE)
    vectors: Floats = (bits - np.float32(0.5)) * np.float32(2 / EMBEDDING_SIZE**0.5)
    return vectors


def _embed_block(items: Sequence[Fields], out: Floats) -> None:
    hashes: list[int] = []
    weights: list[float] = []
    starts: dict[int, int] = {}
    for row, fields in enumerate(items):
        for name, tokens in _tokenize_item(fields):
            starts.setdefault(row, len(hashes))
            hashes += [xxh3_64_intdigest(f"{name}\0{token}".encode(errors="replace")) for token in tokens]
            weights += [len(tokens) ** -0.5] * len(tokens)
    if starts:
        vectors = compute_sign_vectors(np.array(hashes, np.uint64)) * np.array(weights, np.float32)[:, None]
        sums = np.add.reduceat(vectors, list(starts.values()))
        out[list(starts)] = sums / np.linalg.norm(sums, axis=1, keepdims=True)


def _tokenize_item(fields: Fields) -> list[tuple[str, list[str]]]:
    """Return the name and the tokens of each field that counts."""
    for names in (fields.keys() - HEADLINE_FIELDS, fields.keys() & HEADLINE_FIELDS):
        tokenized = [(name, _tokenize_value(fields[name], name in HEADLINE_FIELDS)) for name in sorted(names)]
        if usable := [(name, tokens[:MAX_FIELD_TOKENS]) for name, tokens in tokenized if tokens]:
            return usable
    return []


def _tokenize_value(value: Scalar | Sequence[Scalar], is_text: bool) -> list[str]:
    """Numbers and URLs give no tokens, because most are unique to their item."""
    if isinstance(value, int | float):
        return []
    if not isinstance(value, str):
        return [each for each in value if isinstance(each, str)]
    if not value or value.startswith(("/", "http://", "https://")):
        return []
    if is_text or len(value) > MAX_CATEGORY_LENGTH:
        return list(dict.fromkeys(_WORD.findall(value[: 16 * MAX_FIELD_TOKENS].casefold())))
    return [value]
