"""Describes an invalid command line without quoting its values, any of which may be a secret."""

import re
from collections.abc import Sequence
from itertools import takewhile

from cyclopts import App, CycloptsError, UnknownCommandError, UnusedCliTokensError

from unbait.service.config.loader import suggest_name
from unbait.service.config.settings import FLAG_SETTINGS
from unbait.service.config.sources import PATH_OPTIONS, format_flag
from unbait.service.errors import UsageError

_OPTION_NAME = re.compile(r"--[^=]+|-[A-Za-z]")


def check_option_names(command: App, arguments: Sequence[str]) -> None:
    """Raise UsageError if `arguments` has an option that is neither one of `command` nor a setting.

    cyclopts cannot do this, since it passes every unknown option to the command's `**flags`.
    """
    known_names = [name for argument in command.assemble_argument_collection() for name in argument.names]
    known_names += map(format_flag, (*FLAG_SETTINGS, *PATH_OPTIONS))
    for argument in takewhile(lambda argument: argument != "--", arguments):
        if (match := _OPTION_NAME.match(argument)) and match[0].replace("_", "-") not in known_names:
            raise UsageError(f"unknown option {match[0]}{suggest_name(match[0], known_names)}")


def describe_parse_error(error: CycloptsError, arguments: Sequence[str]) -> str:
    """Return the one-line message for the `error` that cyclopts raised on `arguments`."""
    if isinstance(error, UnknownCommandError) and arguments[0].startswith("-"):
        return "the command comes first, and options follow it: see `unbait --help`"
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        position = len(arguments) - arguments[::-1].index(error.unused_tokens[0])
        return f"argument {position} is unexpected: an option takes one value, and a list takes commas"
    return " ".join(str(error).splitlines())
