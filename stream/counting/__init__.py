"""Turns events into counted facts, with no I/O. rules.py lists the steps in order."""
