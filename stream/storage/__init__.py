"""Redis primitives: connections, key names, the checkpoint, transactions, journals, leases and backups."""
