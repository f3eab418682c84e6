"""Restarting a child process, with exponential backoff."""

from structlog.testing import capture_logs

from tests.support.waiting import wait_until
from unbait.service.runtime import child_process
from unbait.service.runtime.child_process import SupervisedProcess, wrap_with_stdin_watchdog


def test_restart_delay_doubles_up_to_its_limit_and_resets_after_a_stable_run(monkeypatch):
    uptimes = iter([0, 0, 0, 0, 0, 0, 0, 60, 0, 60])

    def wait_for_exit(process):
        process._process.wait()
        # The supervisor waits a second time for a process whose run ended a backoff sequence.
        if process._process not in exited:
            exited.append(process._process)
            return next(uptimes, 0)
        return 0

    exited = []
    monkeypatch.setattr(SupervisedProcess, "_wait_for_exit", wait_for_exit)
    monkeypatch.setattr(child_process, "sleep_using_event", lambda _: lambda seconds: None)
    with (
        capture_logs() as logs,
        SupervisedProcess("child", ["sh", "-c", "exit 3"], after_exit=lambda: "cause"),
    ):
        wait_until(lambda: len(logs) >= 10)
    assert [log["delay"] for log in logs[:10]] == [1, 2, 4, 8, 16, 30, 30, 1, 2, 1]
    assert (logs[0]["status"], logs[0]["reason"]) == (3, "cause")


def test_watchdog_terminates_a_program_that_ignores_its_input():
    with (
        capture_logs() as logs,
        SupervisedProcess("child", wrap_with_stdin_watchdog(["sleep", "600"])) as child,
    ):
        assert child.is_running
    assert (child._process.returncode, logs) == (-15, [])


def test_child_inherits_no_setting_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("UNBAIT_ADMIN_KEYS", "secret")
    monkeypatch.setenv("OTHER_VARIABLE", "inherited")
    path = tmp_path / "environment"
    with SupervisedProcess("child", ["sh", "-c", f"env > {path}.tmp; mv {path}.tmp {path}; cat"]):
        wait_until(path.exists)
    assert "OTHER_VARIABLE=inherited" in path.read_text()
    assert "UNBAIT_ADMIN_KEYS" not in path.read_text()
