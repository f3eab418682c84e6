"""What the visit under way, the context and a related item add to the score of one request."""
