"""Text as hashed n-grams, in any language, and optionally as a sentence encoder's vectors."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from unbait.scoring.arrays import Floats, Keys

NGRAM_KINDS = ("words", "pairs", "letters")
"""Word unigrams, word bigrams and character 4-grams. A stored encoder holds these names."""
MAX_TEXT_LENGTH = 4_000
MAX_CHARACTER_NGRAM_TEXT_LENGTH = 160
"""Character n-grams help with headlines and inflected words, but a body text would have too many."""

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, so each character is a token.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_COMBINING_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff"
_TOKEN = re.compile(rf"[{_UNSPACED_SCRIPTS}]|(?:(?![{_UNSPACED_SCRIPTS}])[\w{_COMBINING_MARKS}])+|[^\w\s]")


def hash_tokens(tokens: Iterable[str]) -> Keys:
    """Return the hashes of the distinct `tokens`."""
    distinct = sorted(set(tokens))
    return np.array([xxh3_64_intdigest(token.encode(errors="replace")) for token in distinct], np.uint64)


@lru_cache(maxsize=50_000)
def hash_ngrams(text: str) -> tuple[Keys, ...]:
    """Return the hashes in `text` for each of NGRAM_KINDS. A single word is a category, and gives ()."""
    text = unicodedata.normalize("NFKC", text[:MAX_TEXT_LENGTH]).casefold()
    words = _TOKEN.findall(text)
    if len(words) < 2:
        return ()
    padded = f" {text} " if len(text) <= MAX_CHARACTER_NGRAM_TEXT_LENGTH else ""
    return (
        hash_tokens(words),
        hash_tokens(map(" ".join, pairwise(["^", *words, "$"]))),
        hash_tokens(padded[start : start + 4] for start in range(len(padded) - 3)),
    )


class SentenceEncoder:
    """A sentence-transformers model with a cache of its outputs. `name` is a hub id or a directory."""

    CACHE_SIZE = 100_000

    def __init__(self, name: str, device: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ValueError(f"the text encoder {name} needs: pip install 'unbait[text]'") from error
        self._model: Any = SentenceTransformer(name, device=device)
        # Cleared only between calls: an LRU cache would evict a large batch's entries before they are read.
        self._cache: dict[str, Floats] = {}

    def __call__(self, texts: Sequence[str]) -> list[Floats]:
        """Return a unit vector for each of `texts`."""
        if len(self._cache) > self.CACHE_SIZE:
            self._cache.clear()
        if missing := sorted(set(texts) - self._cache.keys()):
            vectors = self._model.encode(missing, normalize_embeddings=True, show_progress_bar=False)
            self._cache.update(zip(missing, vectors, strict=True))
        return [self._cache[text] for text in texts]


@cache
def load_sentence_encoder(name: str, device: str) -> SentenceEncoder:
    """Return the encoder `name` on `device`, which is loaded once for each process."""
    return SentenceEncoder(name, device)
