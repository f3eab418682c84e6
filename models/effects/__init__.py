"""Fits each feed's position curves, age curve, repeat factors and forgetting weights."""
