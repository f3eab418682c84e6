"""Real Kafka, real Redis and three workers under seeded faults, checked against an independent recount."""
