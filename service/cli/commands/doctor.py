"""Check an installation: the service, Redis, Kafka and the newest records of the log. Or check files.

Give it the daemon's own settings. It changes nothing. The exit status is 1 if it finds a problem.
"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbait.service.cli.parameters import (
    INTEGER,
    REDIS_SETTINGS,
    SERVICE_SETTINGS,
    ColumnOption,
    FormatOption,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.doctor.finding import Finding
from unbait.service.doctor.sample import RecordSample, check_sample
from unbait.service.doctor.setup import check_setup
from unbait.service.doctor.sources import sample_file
from unbait.service.errors import UserError
from unbait.service.file_formats.output import print_rows

SETTINGS = (*SERVICE_SETTINGS, *REDIS_SETTINGS, "kafka", "topic")


def run_command(
    *files: Annotated[Path, Parameter(help="Check only these files; - for standard input.")],
    from_topic: Annotated[
        str | None, Parameter(metavar="TOPIC", help="Read the files through this topic's mapping.")
    ] = None,
    sample_size: Annotated[
        int, INTEGER, Parameter(name="-n", help="Records to sample from each topic or file.")
    ] = 10_000,
    columns: ColumnOption = (),
    format: FormatOption = "table",
    **flags: SettingFlag,
) -> int:
    settings = load_settings(flags)
    if sample_size < 1:
        raise UserError(f"-n must be at least 1, not {sample_size}")
    if files:
        sample, mapping = RecordSample(), settings.get_mapping(from_topic) if from_topic else None
        for path in files:
            sample_file(sample, path, sample_size, mapping, columns)
        findings = list(check_sample(sample, settings.interaction_types))
    else:
        # Unreachable brokers give the same finding for every topic.
        findings = list(dict.fromkeys(check_setup(settings, sample_size)))
    if format == "table":
        _print_findings(findings)
    else:
        print_rows([finding._asdict() for finding in findings], format)
    return int(any(finding.level == "problem" for finding in findings))


def _print_findings(findings: list[Finding]) -> None:
    """Each fix goes below its finding, since both are sentences."""
    rows = []
    for level, check, finding, fix in findings:
        rows.append({"level": level, "check": check, "finding": finding})
        rows += [{"level": "", "check": "", "finding": f"Fix: {fix}"}] if fix else []
    print_rows(rows, "table")
