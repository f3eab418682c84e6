"""The route handlers, with one router a module."""
