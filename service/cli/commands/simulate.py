"""Run unbait and the baseline policies in closed loop, on simulated sites whose ground truth is known.

Figures are per visit. `unbait_ratio` is unbait's satisfied clicks over that policy's, as a mean and a
range over the seeds. Each baseline is shown at its best setting.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import IO, Annotated

import msgspec
from cyclopts import Parameter

from unbait.evaluation.simulation.sites.world_config import SessionWorldConfig, WorldConfig
from unbait.evaluation.simulation.sites.worlds import WORLDS
from unbait.service.cli.parameters import (
    INTEGER,
    FormatOption,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.errors import UserError
from unbait.service.file_formats.output import print_rows
from unbait.stream.events.schema import Event

SETTINGS = ("half_life_hours", "device")
_DEFAULT_WORLD = "bait"
_WORLD_PARAMETERS = [field.name for field in fields(WorldConfig)]
_SESSION_PARAMETERS = [field.name for field in fields(SessionWorldConfig)][len(_WORLD_PARAMETERS) :]
_OVERRIDES_HELP = (
    f"Override any of {', '.join(_WORLD_PARAMETERS)}; in news and shop also {', '.join(_SESSION_PARAMETERS)}."
)


def run_command(
    *worlds: Annotated[
        str, Parameter(help=f"One or more of {', '.join(WORLDS)}; or all. By default {_DEFAULT_WORLD}.")
    ],
    overrides: Annotated[
        list[str] | None,
        Parameter(name="--set", metavar="NAME=VALUE", help=_OVERRIDES_HELP),
    ] = None,
    first_seed: Annotated[int, INTEGER, Parameter(name="--seed", help="The first seed.")] = 0,
    seed_count: Annotated[
        int, INTEGER, Parameter(name="--seeds", help="The number of seeds to average.")
    ] = 1,
    period_count: Annotated[
        int,
        INTEGER,
        Parameter(name="--trainings", help="The number of periods, with a training between each."),
    ] = 10,
    events_path: Annotated[
        Path | None,
        Parameter(name="--events", metavar="FILE", help="Save unbait's traffic, to evaluate or replay."),
    ] = None,
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    settings = load_settings(flags)
    names = WORLDS if "all" in worlds else worlds or [_DEFAULT_WORLD]
    configs = {name: _build_world(name, overrides or ()) for name in names}
    for flag, value, minimum in (
        ("--seed", first_seed, 0),
        ("--seeds", seed_count, 1),
        ("--trainings", period_count, 1),
    ):
        if value < minimum:
            raise UserError(f"{flag} must be at least {minimum}, not {value}")
    if events_path and len(configs) > 1:
        raise UserError(f"--events needs a single world, not {len(configs)}")
    # These import torch, which takes seconds, so the arguments are validated first.
    from unbait.evaluation.simulation.comparison import compare_policies
    from unbait.models.device import limit_threads
    from unbait.service.cli.training_options import build_training_options

    limit_threads(max(config.exposures for config in configs.values()))
    seeds, options, rows = range(first_seed, first_seed + seed_count), build_training_options(settings), []
    with events_path.open("wb") if events_path else nullcontext() as file:
        on_events = partial(_write_events, file) if file else None
        for name, config in configs.items():
            period_exposures = -(-config.exposures // period_count)
            results = compare_policies(
                config, seeds, options, settings.ranking_options, period_exposures, on_events
            )
            rows += [{"world": name, **row} for row in results]
    print_rows(rows, format)


def _build_world(name: str, overrides: Iterable[str]) -> WorldConfig:
    if name not in WORLDS:
        raise UserError(f"there is no world `{name}`: choose among {', '.join(WORLDS)}, or all")
    values = asdict(WORLDS[name])
    for parameter, _, value in (override.partition("=") for override in overrides):
        if parameter not in values:
            raise UserError(f"--set: the world `{name}` has no `{parameter}`, only {', '.join(values)}")
        values[parameter] = value
    try:
        return msgspec.convert(values, type(WORLDS[name]), strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"--set: {error}") from None


def _write_events(file: IO[bytes], events: list[Event]) -> None:
    file.write(msgspec.json.Encoder().encode_lines(events))
