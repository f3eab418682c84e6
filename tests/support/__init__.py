"""Real servers and sample events for the tests and benchmarks."""
