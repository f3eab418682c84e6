"""The statistics of ranking, in numpy and scipy alone: no I/O and no clock."""

from unbait.scoring.statistics.intervals import Interval, wilson_interval
from unbait.scoring.statistics.sample_size import min_sample_size
from unbait.scoring.statistics.significance import TTest, t_test

# These are the documented Python API.
__all__ = ["Interval", "TTest", "min_sample_size", "t_test", "wilson_interval"]
