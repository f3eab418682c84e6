"""The training pipeline: fit, validate, promote and export."""
