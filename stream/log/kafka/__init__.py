"""The Kafka back end of the event log."""
