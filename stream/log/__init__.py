"""The event log: its interface, the embedded Redis back end, and logs that wrap other logs."""
