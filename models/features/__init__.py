"""Converts the fields of items and users to feature matrices and to model vectors."""
