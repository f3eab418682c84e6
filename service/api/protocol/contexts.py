"""Parses the context of a ranking request. Unlike an event's, one that exceeds a limit is refused."""

from functools import lru_cache

from fastapi import HTTPException

from unbait.stream.events import limits
from unbait.stream.events.context import ContextKeys, hash_context, is_valid_pair


@lru_cache(1024)
def parse_context(pairs: tuple[str, ...]) -> ContextKeys:
    """The keys of `pairs`, each in the form name:value. A later value of a name replaces an earlier one.

    As in events, an empty value or a null marker is absent. Raises 400 for an invalid pair.
    """
    context = {}
    for pair in filter(None, pairs):
        name, separator, value = pair.partition(":")
        if not (separator and is_valid_pair(name, value or " ")):
            raise HTTPException(
                400,
                f"`context` {pair[:100]!r} must be a name of 1 to {limits.MAX_CONTEXT_NAME_LENGTH} characters"
                f" and a value of up to {limits.MAX_CONTEXT_VALUE_LENGTH}, as in device:phone",
            )
        context[name] = value
    if len(context) > limits.MAX_CONTEXT_PAIRS:
        raise HTTPException(
            400, f"`context` has {len(context)} names, over the limit of {limits.MAX_CONTEXT_PAIRS}"
        )
    keys = hash_context(context)
    keys.pair_keys.flags.writeable = False  # Requests share it.
    return keys
