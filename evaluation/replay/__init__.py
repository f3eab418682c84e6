"""Replays a log in time order, and scores each list only from the events before it."""
