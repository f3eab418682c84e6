"""ASGI middleware: instrumentation, authorization and the fast path."""
