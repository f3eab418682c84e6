"""The `unbait` command. Only the chosen subcommand is imported, so that the light ones start fast."""

import gc
import io
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from cyclopts import App, CycloptsError, Parameter

from unbait.service.errors import UsageError, UserError

COMMANDS = {
    "serve": "Run the daemon.",
    "demo": "Run the daemon on a simulated news site.",
    "replay": "Send event files to the service or to Kafka.",
    "doctor": "Check an installation, and a sample of a topic or file.",
    "map": "Print the events that the mapping makes of your own records.",
    "rank": "Rank a table of counts or an event file, with no services.",
    "train": "Have the service train a model now.",
    "rollback": "Have the service roll back to an earlier model.",
    "verify": "Recount the log and compare with the service's counts.",
    "rejects": "List rejected records, or save them to correct and replay.",
    "backup": "Copy the state in Redis to a file.",
    "restore": "Restore a backup into an empty Redis.",
    "evaluate": "Compare ranking methods on a log.",
    "simulate": "Run ranking policies in simulated worlds.",
}
_INTERRUPTED_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's arguments, and return its exit status."""
    # numpy's matrix products here are small. Its idle threads would spin, and take a core from counting.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the input is, whatever the locale
    try:
        with _pause_garbage_collection() if argv is None else nullcontext():
            command = _parse_command(list(sys.argv[1:] if argv is None else argv))
        return command() or 0
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(f"unbait: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS


@contextmanager
def _pause_garbage_collection() -> Generator[None]:
    """Imported objects live until exit. Scanning them would take a fifth of a short command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _parse_command(arguments: list[str]) -> Callable[[], int | None]:
    """Import the subcommand, and bind it to `arguments`."""
    app = _build_app(arguments)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        from .usage_errors import check_option_names, describe_parse_error

        if arguments[0] in COMMANDS:
            check_option_names(app[arguments[0]], arguments)
        raise UsageError(describe_parse_error(error, arguments)) from None
    if bound.arguments.get("flags"):
        from .usage_errors import check_option_names  # It imports pydantic, which is slow.

        check_option_names(app[arguments[0]], arguments)
    return partial(command, *bound.args, **bound.kwargs)


def _build_app(arguments: Sequence[str]) -> App:
    has_command = bool(arguments) and arguments[0] in COMMANDS
    app = App(
        name="unbait",
        help="Turns a live click stream into a ranking that can be trusted.",
        help_format="plaintext",
        version=_get_version,
        version_flags=() if has_command else "--version",
        default_parameter=Parameter(negative=(), allow_repeating=True),
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"{__package__}.commands.{name}:run_command", name=name, help=summary, sort_key=index)
    if has_command and not set(app.help_flags).isdisjoint(arguments):
        from .settings_help import add_settings_help

        add_settings_help(app[arguments[0]])
    return app


def _get_version() -> str:
    from importlib.metadata import version

    return f"unbait {version('unbait')}"
