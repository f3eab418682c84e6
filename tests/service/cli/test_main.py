"""Help, usage errors and exit statuses."""

import re

import pytest

from tests.support.ports import reserve_port
from unbait.service.cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_the_settings_with_metavars(run_cli, command):
    assert "--config FILE" in run_cli(command, "--help")


def test_help_lists_only_the_relevant_settings(run_cli):
    rank_help, serve_help = run_cli("rank", "--help"), run_cli("serve", "--help")
    assert "--half-life-hours HOURS" in rank_help and "--port" not in rank_help
    assert "--port PORT" in serve_help and "--api-key" not in serve_help


def test_no_arguments_list_the_commands(run_cli):
    assert set(COMMANDS) <= set(run_cli().split())


def test_version_names_the_program(run_cli):
    assert re.fullmatch(r"unbait \d+\.\d+\S*\n", run_cli("--version"))


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("rnak", 2, "rnak"),
        ("rank", 2, "FILE"),
        ("replay", 2, "FILE"),
        ("rank a b", 2, "argument 3 is unexpected"),
        ("rank a --skipbad", 2, "unknown option --skipbad; did you mean `--skip-bad`"),
        ("rank a --fromat csv", 2, "did you mean `--format`"),
        ("rank a -m 3", 2, "unknown option -m"),
        ("rollback --version 1", 2, "unknown option --version"),
        ("rank a --by views", 2, "views"),
        ("rank a -n 1.5", 2, "integer"),
        ("rank a --column itme=x", 2, "PART=HEADER"),
        ("rank a --prot 1", 2, "did you mean `--port`"),
        ("rank a --mapping x", 2, "unknown option --mapping"),
        ("rollback 1 --release", 2, "--release"),
        ("verify --since a --seconds 1", 2, "--seconds"),
        ("rank a -n 0", 1, "-n must be at least 1"),
        ("rank a --port x", 1, "--port"),
        ("rank missing.csv", 1, "missing.csv"),
    ],
)
def test_error_is_one_line_with_its_exit_status(run_cli, arguments, status, cause):
    [line] = run_cli(*arguments.split(), status=status).splitlines()
    assert line.startswith("unbait: ") and cause in line


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--api-key=SECRET rejects", 2),
        ("serve --admin-keys SECRET-1 SECRET-2", 2),
        ("rejects --apikey=SECRET", 2),
        ("rejects --url http://user:SECRET@127.0.0.1:{port}", 1),
    ],
)
def test_error_quotes_no_secret(run_cli, arguments, status):
    message = run_cli(*arguments.format(port=reserve_port()).split(), status=status)
    assert message.startswith("unbait: ") and "SECRET" not in message
