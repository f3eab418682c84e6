"""Typed reads and writes of the state in Redis, with one module for each kind of data."""
