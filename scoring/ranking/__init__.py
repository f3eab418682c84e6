"""From counters and a model to an ordered list. Start at score.py, which defines the score."""
