"""The event schema, and the decoding, mapping and hashing of event records."""
