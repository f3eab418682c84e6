"""The in-memory copy of the state in Redis, and the tasks that keep it current."""
