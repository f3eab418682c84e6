"""Intake through the daemon: the responses to senders, and the feed in which their events count."""
