"""Compare ranking methods on a log of events. Needs no services. The comparison has four parts:

paper: CR and its six baselines, with each user's clicks split 8:1:1, tested on the satisfied ones.

time: unbait and the baseline orders, trained on older events, by per-user AUC on newer ones.

off-policy: each method's estimated reward on the newer events, from propensities in the log or in --served.

replay: unbait and a decayed click rate, by NDCG@10 on the newer lists, each scored from the events before it.
"""

import time
from collections.abc import Collection, Mapping
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import numpy as np
from cyclopts import Parameter

from unbait.evaluation.replay.timeline import name_rankings
from unbait.evaluation.served_lists import join_propensities
from unbait.scoring.arrays import Records
from unbait.scoring.facts import CLICK
from unbait.service.cli.parameters import (
    COUNTING_SETTINGS,
    INTEGER,
    ColumnOption,
    FormatOption,
    SettingFlag,
    SkipBadOption,
    report_skipped_record,
)
from unbait.service.config.loader import load_settings
from unbait.service.config.settings import Settings
from unbait.service.errors import UserError
from unbait.service.file_formats.event_files import open_input, read_events, read_records
from unbait.service.file_formats.output import OutputFormat, format_cell, print_row, print_rows
from unbait.stream.counting.aggregator import InMemoryAggregator, extract_features
from unbait.stream.events.schema import Event

if TYPE_CHECKING:
    from unbait.evaluation.report import ReportSection

SETTINGS = (*COUNTING_SETTINGS, "device", "exposure_fields", "content_fields", "text_encoder")
EvaluationPart = Literal["paper", "time", "off-policy", "replay"]
_BATCH_EVENTS = 20_000
_PAPER_COLUMNS = (
    "method",
    "setting",
    *(f"{metric}@{k}" for k in (10, 20) for metric in ("precision", "recall", "ndcg")),
)


def run_command(
    *logs: Annotated[
        Path, Parameter(required=True, help="Event files: JSON, JSON Lines or CSV, plain or gzipped.")
    ],
    served: Annotated[
        Path | None, Parameter(metavar="FILE", help="The response of GET /served, for its propensities.")
    ] = None,
    only: Annotated[
        list[EvaluationPart] | None, Parameter(metavar="PART", help="Run only this part; may be repeated.")
    ] = None,
    feed: Annotated[
        str | None,
        Parameter(metavar="FEED", help="The feed to test on. By default, the one with the most events."),
    ] = None,
    held_out: Annotated[
        float, Parameter(metavar="FRACTION", help="The fraction of newest exposures to test on.")
    ] = 0.2,
    seed: Annotated[int, INTEGER, Parameter(help="The seed of the split and the training.")] = 0,
    skip_bad: SkipBadOption = False,
    html: Annotated[Path | None, Parameter(metavar="FILE", help="Also write a report with plots.")] = None,
    columns: ColumnOption = (),
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> None:
    settings = load_settings(flags)
    if not 0 < held_out < 1:
        raise UserError(f"--held-out must be between 0 and 1, not {held_out}")
    if seed < 0:
        raise UserError(f"--seed must be at least 0, not {seed}")
    if html and not html.parent.is_dir():
        raise UserError(f"--html: the directory {html.parent} does not exist")
    aggregator, now = InMemoryAggregator(settings.interaction_types), time.time()
    parts: Collection[str] = only or get_args(EvaluationPart)
    replayed_events: list[Event] = []
    for path in logs:
        events = name_rankings(read_events(path, report_skipped_record if skip_bad else None, columns))
        for batch in batched(events, _BATCH_EVENTS, strict=False):
            aggregator.add_events(batch, now)
            replayed_events += batch if "replay" in parts else ()
    if not (aggregator.facts["kind"] == CLICK).any():
        raise UserError("the log has no clicks, so there is nothing to compare methods on")
    feed_key = _choose_feed_key(aggregator, feed)
    facts = _join_served_lists(aggregator.facts, served) if served else aggregator.facts
    try:
        sections = _build_sections(
            aggregator, facts, replayed_events, parts, feed_key, held_out, seed, settings
        )
    except ValueError as error:  # a setting that only training can validate, such as the device
        raise UserError(str(error)) from error

    _print_sections(sections, format)
    if html:
        from unbait.evaluation.report import render_html

        source_name = ", ".join(path.name for path in logs)
        html.write_text(render_html(source_name, list(sections.values()), format_cell), "utf-8")


def _choose_feed_key(aggregator: InMemoryAggregator, requested: str | None) -> int:
    keys, fact_counts = np.unique(aggregator.facts["feed"], return_counts=True)
    keys_by_feed = {aggregator.id_table[key]: key for key in keys[np.argsort(-fact_counts)].tolist()}
    if requested is not None and requested not in keys_by_feed:
        raise UserError(f"the log has no feed `{requested}`, only {sorted(keys_by_feed)}")
    return int(keys_by_feed[requested or next(iter(keys_by_feed))])


def _join_served_lists(facts: Records, path: Path) -> Records:
    with open_input(path) as file:
        try:
            return join_propensities(
                facts, (record for _, record in read_records(file, str(path))), str(path)
            )
        except ValueError as error:
            raise UserError(f"--served: {error}") from None


def _build_sections(
    aggregator: InMemoryAggregator,
    facts: Records,
    events: list[Event],
    parts: Collection[str],
    feed_key: int,
    held_out: float,
    seed: int,
    settings: Settings,
) -> dict[str, ReportSection]:
    # These import torch, which takes seconds, so the input is validated first.
    from unbait.evaluation import report_sections
    from unbait.evaluation.in_memory.service import InMemoryService
    from unbait.evaluation.replay.evaluation import ReplayEvaluation
    from unbait.evaluation.time_split import TimeSplitEvaluation
    from unbait.models.device import limit_threads
    from unbait.models.training.context import TrainingContext
    from unbait.scoring.outcomes import join_outcomes
    from unbait.service.cli.training_options import build_training_options

    limit_threads(len(facts))
    options, sections = build_training_options(settings, seed), {}
    if "paper" in parts:
        items, users = extract_features(aggregator.items), extract_features(aggregator.users)
        context = TrainingContext(join_outcomes(facts), items, users, options)
        sections["paper"] = report_sections.build_paper_section(context)
        del context  # its matrices would otherwise stay in memory during the next training
    if "time" in parts or "off-policy" in parts:
        split = TimeSplitEvaluation(facts, aggregator, feed_key, held_out, options, settings.ranking_options)
        if "time" in parts:
            sections["time"] = report_sections.build_time_split_section(split)
        if "off-policy" in parts:
            sections["off-policy"] = report_sections.build_off_policy_section(split)
        del split
    if "replay" in parts:
        counting = InMemoryAggregator(settings.interaction_types, keep_facts=False)
        service = InMemoryService(options, settings.ranking_options, counting)
        replay = ReplayEvaluation(events, facts, aggregator.id_table[feed_key], held_out, service)
        sections["replay"] = report_sections.build_replay_section(replay)
    return sections


def _print_sections(sections: Mapping[str, ReportSection], format: OutputFormat) -> None:
    if format == "json":
        print_row({part: section.rows for part, section in sections.items()}, format)
    elif format == "csv":
        print_rows(
            [{"part": part, **row} for part, section in sections.items() for row in section.rows], format
        )
    else:
        for part, section in sections.items():
            print(f"{section.title}\n{section.note}")
            print_rows(section.rows, format, _PAPER_COLUMNS if part == "paper" else None)
            print()
