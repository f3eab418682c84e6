"""Whole-feed analyses and the dashboard's pages. They only read the serving state."""
