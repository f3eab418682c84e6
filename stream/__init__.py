"""Events, logs, the consumer, the state in Redis, and publishing."""
