"""What API processes write to Redis and Kafka: published feeds, served lists and item time series."""
