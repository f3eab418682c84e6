"""Shared by all processes: factories, logging, retries, child processes and the managed Redis."""
