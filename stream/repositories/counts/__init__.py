"""Repositories for what a commit counts: counters, deduplication keys, history, rejects and routes."""
