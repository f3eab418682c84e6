"""`CounterfactualRecommender`: the daemon's training and ranking, on tables in memory."""
