"""Lists in a command's help the settings that its module names in `SETTINGS`.

Commands receive settings as `**flags`, because declaring each one would import pydantic at every start.
"""

from dataclasses import field, make_dataclass
from inspect import getmodule
from typing import Annotated

from cyclopts import App, Group, Parameter

from unbait.service.config.settings import Settings, format_default, get_metavar

_GROUP = Group(
    "Settings", help="Each can also come from UNBAIT_NAME, a secret file or the TOML file.", sort_key=1
)


def add_settings_help(command: App) -> None:
    """Also sets the description of `command` to its module's docstring."""
    module = getmodule(command.default_command)
    command.help = module.__doc__
    parameters = {
        "config": Parameter(metavar="FILE", help="TOML file of settings."),
        "secrets_dir": Parameter(
            metavar="DIRECTORY", help="Directory with a file for each secret, named as the setting."
        ),
    }
    for name in getattr(module, "SETTINGS", ()):
        description = Settings.model_fields[name].description
        parameters[name] = Parameter(
            metavar=get_metavar(name), help=description, show_default=format_default(name) or False
        )
    flags_type = make_dataclass(
        "SettingFlags",
        [
            (name, Annotated[str | None, parameter], field(default=None))
            for name, parameter in parameters.items()
        ],
        kw_only=True,
    )

    def declare_flags(*, flags: object = None) -> None:
        pass

    declare_flags.__annotations__ = {"flags": Parameter(name="*", group=_GROUP)(flags_type)}
    command.meta.default(declare_flags)
