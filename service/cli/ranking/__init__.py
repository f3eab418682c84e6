"""What `unbait rank` computes: a feed's totals from a file, and the rows of its ranking."""
