"""Converts outcomes to training examples."""
