"""The fixed limits on an event. docs/events.md lists them for users."""

MAX_EVENT_BYTES = 900_000  # fits in a Kafka record under the broker's default limit
MAX_NESTING_DEPTH = 128
MAX_ID_LENGTH = 2048
MAX_LIST_LENGTH = 10_000
MAX_FIELDS = 1000
MAX_HEADLINES = 32
MAX_HEADLINE_LENGTH = 500
MAX_CONTEXT_PAIRS = 16
MAX_CONTEXT_NAME_LENGTH = 64
MAX_CONTEXT_VALUE_LENGTH = 256
MAX_COUNT = 10**12
MAX_READING_SECONDS = 10**7
MAX_CLOCK_SKEW_SECONDS = 300
MIN_TIMESTAMP = 631_152_000  # 1990-01-01. An earlier timestamp comes from an unset clock.
