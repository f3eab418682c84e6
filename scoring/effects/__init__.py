"""How the circumstances of an exposure change its click rate: position, layout, age and repeats."""
