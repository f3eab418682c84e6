"""The HTTP API. `app` assembles it from `components`, `routes` and `middleware`."""
