"""Ranking policies for the simulator: counter-only baselines, and unbait in process or over HTTP."""
