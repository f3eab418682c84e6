"""The stages of a ranking request. Start with `pipeline`."""
