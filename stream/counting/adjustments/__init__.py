"""Adjustments that limit what the score takes from the deduplicated facts. They change no total."""
