"""Builds the options of an offline training from the settings."""

from unbait.models.device import choose_device
from unbait.models.training.pipeline import TrainingOptions
from unbait.service.config.settings import Settings
from unbait.service.errors import UserError


def build_training_options(settings: Settings, seed: int = 0) -> TrainingOptions:
    """Raises UserError if the device or another training setting is invalid."""
    try:
        choose_device(settings.device)
        return TrainingOptions(
            settings.device,
            settings.exposure_fields,
            settings.content_fields,
            settings.text_encoder,
            seed=seed,
        )
    except ValueError as error:
        raise UserError(str(error)) from None
