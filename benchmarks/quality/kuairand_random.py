"""Measures mean per-user AUC for satisfaction on the random exposures of KuaiRand-Pure (Gao et al., 2022).

Every method is trained on the recommender's exposures of 8 to 21 April, and sees no random exposure. The
peers are tuned on the random exposures of 22 to 25 April. Those of 26 to 30 April are the test set.

python -m benchmarks.quality.kuairand_random [METHOD…] [--validation] [--cache DIRECTORY]
"""

from functools import cache

from benchmarks.quality.kuairand import build_log, build_split, read_exposures
from benchmarks.quality.logged.comparison import compare_methods

TEST_START = 1_650_902_400


@cache
def load_log():
    return build_log("kuairand-random", read_exposures("early.csv.gz"), read_exposures("random.csv.gz"))


def load_splits(is_validation):
    log = load_log()
    return [build_split(log, end_time=TEST_START) if is_validation else build_split(log, TEST_START)]


if __name__ == "__main__":
    compare_methods(__doc__, "auc", load_splits, ("rate", "fm", "lightgbm", "out-of-fold"))
