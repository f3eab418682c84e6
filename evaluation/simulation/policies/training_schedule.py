"""When a simulated unbait trains. The daemon trains every ten minutes, which an episode cannot afford."""

from unbait.evaluation.simulation.site import SimulatedSite

FIRST_TRAINING_EXPOSURES = 2_500


class TrainingSchedule:
    """Trains every `interval` exposures.

    On a site whose items age, only a training finds the age curve. There the schedule also trains after
    FIRST_TRAINING_EXPOSURES, and each time that the exposures have doubled since.
    """

    def __init__(self, site: SimulatedSite, interval: int) -> None:
        self._interval, self._exposure_count = interval, 0
        has_ageing = site.catalog.published_times is not None
        self._due_count = min(interval, FIRST_TRAINING_EXPOSURES) if has_ageing else interval

    def add_exposures(self, count: int) -> None:
        self._exposure_count += count

    def claim_training(self) -> bool:
        """Return whether a training is due, and if so schedule the next."""
        if is_due := self._exposure_count >= self._due_count:
            self._due_count = self._exposure_count + min(self._interval, self._exposure_count)
        return is_due
