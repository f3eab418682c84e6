"""Analyses of a feed that do not affect its ranking: clickbait detection and the holdout experiment."""
