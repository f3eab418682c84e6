"""What an API process holds in memory, and how it turns that into ranked lists and replies."""
