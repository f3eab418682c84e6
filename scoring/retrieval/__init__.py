"""Finds the best items of a large feed for one visitor, without scoring them all. Start with `search`."""
