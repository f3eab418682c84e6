"""Prometheus metrics and the readiness probe."""
