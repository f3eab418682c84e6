"""What the daemon does, in one process and without Redis: for replays, benchmarks and simulations."""
