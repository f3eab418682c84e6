"""Runs the simulated news site against the service, for `unbait demo`."""
