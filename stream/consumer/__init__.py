"""The consumer: reads batches from the log, and commits their counts to Redis exactly once."""
