"""The `unbait` command line."""
