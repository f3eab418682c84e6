"""The settings, and their loading from flags, environment variables and files."""
