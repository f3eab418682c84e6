"""Loads the settings. In order of precedence: flags, `UNBAIT_*` variables, secret files, a TOML file."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    SecretsSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from unbait.service.errors import UserError
from unbait.stream.events.framing import wrap_text_stream

from .settings import Settings, is_numeric
from .sources import ENVIRONMENT_PREFIX, PATH_OPTIONS, format_flag, format_variable, get_source_path

_CODE_FENCE = re.compile(r"\A\s*?```\w*(\n.*)```\s*\Z", re.DOTALL)
_STRING_COMMENT_OR_NBSP = re.compile(
    r"""(\"{3}.*?\"{3}|'{3}.*?'{3}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#[^\n]*)|\xa0""", re.DOTALL
)

type _Source = tuple[Mapping[str, object], Callable[[str], str]]
"""Values by setting name, and a function that names the origin of one in an error message."""


class _SourceSchema(BaseSettings, Settings):
    """Tells pydantic-settings which fields to look for. `Settings` itself never reads the environment."""

    model_config = SettingsConfigDict(env_ignore_empty=True, enable_decoding=False, defer_build=True)


def load_settings(flags: Mapping[str, str]) -> Settings:
    """Merge and validate all sources. `flags` has the command line's values by name, as in `data-dir`.

    Raises UserError, which names the source of the invalid value.
    """
    flags = _normalize_names(flags)
    sources: list[_Source] = []
    if config_path := get_source_path("config", flags):
        sources.append((_read_config_file(config_path), lambda name: f"`{name}` in {config_path}"))
    if secrets_directory := get_source_path("secrets_dir", flags):
        sources.append((_read_secret_files(secrets_directory), lambda name: str(secrets_directory / name)))
    sources.append((_read_environment(), format_variable))
    sources.append(({name: flags[name] for name in flags.keys() - PATH_OPTIONS}, format_flag))
    try:
        return Settings.model_validate({name: values[name] for values, _ in sources for name in values})
    except ValidationError as error:
        origins = {name: format_origin(name) for values, format_origin in sources for name in values}
        raise UserError(_describe_error(error, origins)) from None


def _normalize_names[Value](values: Mapping[str, Value]) -> dict[str, Value]:
    return {name.replace("-", "_"): value for name, value in values.items()}


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a "did you mean" clause with the closest of `known_names` to `name`, or an empty string."""
    return "".join(f"; did you mean `{match}`?" for match in get_close_matches(name.lower(), known_names, 1))


def _read_environment() -> dict[str, object]:
    values = EnvSettingsSource(_SourceSchema, env_prefix=ENVIRONMENT_PREFIX)()
    # Kubernetes sets UNBAIT_PORT to tcp://… in every pod beside a Service named unbait.
    if values.get("port", "").startswith("tcp://"):
        del values["port"]
    return values


def _read_secret_files(directory: Path) -> dict[str, object]:
    # pydantic-settings only warns about a missing directory, and the service would start without its keys.
    if not directory.expanduser().is_dir():
        raise UserError(f"secrets_dir {directory} is not a directory")
    try:
        return SecretsSettingsSource(_SourceSchema, secrets_dir=directory)()
    except SettingsError as error:
        reason = error.__cause__ if isinstance(error.__cause__, OSError) else "it must be UTF-8 text"
        raise UserError(f"cannot read a file in secrets_dir {directory}: {reason}") from None


def _read_config_file(path: Path) -> dict[str, object]:
    """Calls tomllib directly: `TomlConfigSettingsSource` ignores a missing file, and reads only UTF-8."""
    try:
        with path.open("rb") as file:
            values = _normalize_names(_parse_toml(wrap_text_stream(file).read()))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    for name in values.keys() - Settings.model_fields.keys():
        raise UserError(f"{path}: unknown setting `{name}`{suggest_name(name, Settings.model_fields)}")
    return values


def _parse_toml(text: str) -> dict[str, Any]:
    """Also parses text copied from a web page: in a code fence, or with no-break spaces between tokens."""
    text = _CODE_FENCE.sub(r"\1", text)
    return tomllib.loads(_STRING_COMMENT_OR_NBSP.sub(lambda match: match[1] or " ", text))


def _describe_error(error: ValidationError, origins: Mapping[str, str]) -> str:
    details = error.errors()[0]
    message = details["msg"].removeprefix("Value error, ")
    if not details["loc"]:  # a constraint between settings
        return message
    name = str(details["loc"][0])
    # Only numbers are quoted: any other value may be a secret, given to the wrong setting.
    value = f", not {details['input']!r}" if is_numeric(name) else ""
    return f"{origins[name]}: {message}{value}. {Settings.model_fields[name].description}"
