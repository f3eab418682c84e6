"""The errors that a command reports in one line, without a traceback."""


class UserError(Exception):
    """An error in the user's input or environment. The message names the cause and, if possible, the fix."""

    exit_status = 1


class UsageError(UserError):
    """A command line that cannot be parsed."""

    exit_status = 2
