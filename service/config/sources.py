"""Locates the sources of settings. It does not import pydantic, so a command can skip loading them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

ENVIRONMENT_PREFIX = "UNBAIT_"
PATH_OPTIONS = ("config", "secrets_dir")
"""The options that name a source of settings, and are not settings themselves."""


def format_flag(name: str) -> str:
    """Return the command-line flag of the setting `name`."""
    return "--" + name.replace("_", "-")


def format_variable(name: str) -> str:
    """Return the environment variable of the setting `name`."""
    return ENVIRONMENT_PREFIX + name.upper()


def get_source_path(option: str, flags: Mapping[str, str]) -> Path | None:
    """The path that `flags` or the environment gives for `option`, one of PATH_OPTIONS."""
    path = flags.get(option) or os.environ.get(format_variable(option))
    return Path(path) if path else None


def has_overrides(flags: Mapping[str, str], names: Iterable[str]) -> bool:
    """Whether there are `flags` to validate, or a source could override one of the settings `names`."""
    variables = {variable.upper() for variable in os.environ}
    return bool(flags) or any(format_variable(name) in variables for name in (*PATH_OPTIONS, *names))
