"""Repositories for what exists: feeds and profiles, with their reservations, erasure and retention."""
