"""The trainer: schedules and runs trainings, promotes models, and updates embeddings between trainings."""
