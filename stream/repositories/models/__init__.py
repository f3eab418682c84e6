"""Models in Redis: the registry of versions, their embeddings, training records and rollbacks."""
