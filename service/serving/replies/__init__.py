"""The typed entries of HTTP replies, and the functions that build them from a ranked list."""
