"""Readers and writers of the files that commands use: events, tables, results and backups."""
