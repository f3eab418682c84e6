"""The background tasks of an API process."""
