"""Parses CSV tables, as people and spreadsheets save them, into events."""
