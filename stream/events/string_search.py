"""Finds given JSON strings in a batch of records, without running Python code for each record."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np

from unbait.scoring.arrays import Ints

_WORD_BYTES = 8
_BLOCK_BYTES = 1 << 16  # keeps the temporary arrays in the CPU cache


class StringSearch:
    """Compares the eight bytes after each quote, so a longer string also matches others with its prefix."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._prefixes = {
            encoding.encode()[:_WORD_BYTES]: string
            for string in sorted(strings)
            for encoding in _list_encodings(string)
        }
        self._pattern = re.compile(b'"(?:%b)' % b"|".join(map(re.escape, self._prefixes)))
        self._first_bytes = {prefix[0] for prefix in self._prefixes}
        self._is_second_byte = np.isin(np.arange(256), [prefix[1] for prefix in self._prefixes])

    def occurs_in(self, record: bytes) -> bool:
        """Whether any of the strings matches in `record`."""
        return self._pattern.search(record) is not None

    def find_matches(self, joined: bytes, end_offsets: Ints) -> Iterator[tuple[int, str]]:
        """The record index and the string of each match, given each record's end offset in `joined`."""
        if not len(offsets := self._find_candidates(joined)):
            return
        # Element i of this view holds the eight bytes from offset i.
        words = np.ndarray(len(joined), "<u8", joined + bytes(_WORD_BYTES), strides=(1,))[offsets]
        for prefix, string in self._prefixes.items():
            mask = (1 << 8 * len(prefix)) - 1
            if len(matches := offsets.compress(words & mask == int.from_bytes(prefix, "little"))):
                record_indexes = np.searchsorted(end_offsets, matches, "right")
                yield from ((index, string) for index in record_indexes.tolist())

    def _find_candidates(self, joined: bytes) -> Ints:
        """The offset of each byte that follows a quote, and with the next byte may start a string."""
        chars, offsets = np.frombuffer(joined, np.uint8), [np.zeros(0, np.intp)]
        first_bytes = [byte for byte in self._first_bytes if byte in joined]  # memchr rules out most
        for start in range(0, len(chars), _BLOCK_BYTES):
            block = chars[start : start + _BLOCK_BYTES + 1]
            following = block[1:]
            is_candidate = np.zeros(len(following), bool)
            for byte in first_bytes:
                is_candidate |= following == byte
            offsets.append(np.flatnonzero(is_candidate & (block[:-1] == ord('"'))) + (start + 1))
        starts = np.concatenate(offsets)
        return starts.compress(self._is_second_byte.take(chars.take(starts + 1, mode="clip")))


def _list_encodings(string: str) -> list[str]:
    """The JSON forms of `string`, without the opening quote. PHP escapes `/`, and Go escapes `<`."""
    encoding = json.dumps(string)[1:]
    return [encoding, encoding.replace("/", "\\/"), encoding.replace("<", "\\u003c")]
