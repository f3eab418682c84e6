"""Stateful objects that the route handlers call."""
