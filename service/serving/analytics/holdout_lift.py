"""The lift of the ranking over the holdout's baseline order."""

import msgspec

from unbait.scoring.analysis.lift import estimate_lift
from unbait.stream.repositories.counts.holdout_sums import read_holdout_sums
from unbait.stream.storage.store import Store


class HoldoutArm(msgspec.Struct):
    users: int
    exposures: int
    rate: float


class HoldoutLift(msgspec.Struct):
    """`lift` is the ranked arm's rate over the holdout's, less 1, with its 95% interval."""

    measure: str
    lift: float
    lower: float
    upper: float
    ranked: HoldoutArm
    holdout: HoldoutArm


class HoldoutReport(msgspec.Struct):
    """`share` is the fraction of users held out. `lift` is null until both arms have traffic."""

    share: float
    lift: HoldoutLift | None


def measure_holdout_lift(store: Store, share: float) -> HoldoutReport:
    """Measure the lift since `share` took effect. It blocks on Redis."""
    lift = estimate_lift(read_holdout_sums(store)) if share else None
    return HoldoutReport(share, msgspec.convert(lift, HoldoutLift | None))
