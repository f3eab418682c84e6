"""The holdout experiment: a stable share of users gets a baseline order, to measure the ranking's lift."""

import numpy as np

from unbait.scoring.arrays import Keys, Mask
from unbait.scoring.outcomes import mix_key_columns


def is_in_holdout(user_keys: Keys, share: float) -> Mask:
    """Return which users are held out. Raising `share` only adds users, and key 0 is never held out."""
    if not 0 <= share <= 1:
        raise ValueError(f"the holdout share must be between 0 and 1, not {share}")
    in_holdout: Mask = (user_keys != 0) & ((mix_key_columns(user_keys) >> np.uint64(11)) < share * 2.0**53)
    return in_holdout
