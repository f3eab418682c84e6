"""The visit store: each visitor's newest exposures and responses, and the sessions joined to each user."""
