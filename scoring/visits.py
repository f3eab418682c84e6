"""A visitor's history: their newest exposures and responses, oldest first."""

import numpy as np

VISIT_FACT = np.dtype(
    [
        ("time", "<f8"),  # event time, in seconds since 1970
        ("item", "<u8"),
        ("feed", "<u8"),
        ("layout", "<u4"),
        ("kind", "u1"),  # EXPOSURE, CLICK or SATISFACTION
        ("position", "u1"),  # of an exposure; 0 if unknown
        ("amount", "i1"),  # 1, or −1 for a cancelled satisfaction
    ]
)

MAX_HISTORY_EXPOSURES = 128
MAX_HISTORY_RESPONSES = 64
"""The score uses at most this many of a visitor's newest clicks and satisfactions."""
