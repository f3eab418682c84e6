"""Diagnoses the managed Redis's data directory: a full disk, or a truncated append-only file (AOF)."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog

logger = structlog.get_logger("unbait")
DATA_LOSS_FILENAME = "data-loss.txt"
REDIS_LOG_FILENAME = "redis.log"
_AOF_SIZE_FILENAME = "aof-size.json"
_MIN_FREE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 16
_FATAL_LINE_PATTERN = re.compile(
    r"error|exiting|fail|can't|bad file|unexpected end|corrupt|crashed", re.IGNORECASE
)


def check_disk_space(directory: Path) -> str | None:
    """Return a message if the file system of `directory` is full."""
    usage = os.statvfs(directory)
    free_bytes = (usage.f_bavail if os.geteuid() else usage.f_bfree) * usage.f_frsize
    if usage.f_blocks and free_bytes < _MIN_FREE_BYTES:
        return f"the disk of {directory} is full ({free_bytes:,} bytes free): free some space there"
    return None


def explain_failure(directory: Path) -> str:
    """Return why Redis exited, and the fix. The disk is checked first, as a full one also stops the log."""
    if disk_problem := check_disk_space(directory):
        return disk_problem
    log_path = directory / REDIS_LOG_FILENAME
    lines = [line.partition(" # ")[2] for line in _read_tail(log_path).splitlines()[-2:]]
    if not (cause := " ".join(filter(_FATAL_LINE_PATTERN.search, lines))):
        return f"{log_path} may say why Redis stopped"
    if re.search("writ", cause, re.IGNORECASE):
        return f"Redis cannot write to {directory} ({cause}): check the disk's space, quota and permissions"
    return f"Redis cannot load {directory} ({cause}): repair it with redis-check-aof, or restore a backup"


def find_aof_damage(directory: Path, executable: str) -> str | None:
    """Describe the damage to the newest AOF, if any, without changing it. Redis must not be running."""
    if not (aof := _find_newest_aof(directory)):
        return None
    size = aof.stat().st_size
    # The server's executable acts as the checker when argv[0] is redis-check-aof.
    check = subprocess.run(["redis-check-aof", aof], executable=executable, capture_output=True, check=False)
    if (valid := re.search(rb"ok_up_to=(\d+)", check.stdout)) and int(valid[1]) < size:
        damage = "ends in zeros" if _find_end_of_data(aof) < size else "is truncated or corrupt"
        return f"the append-only file {aof} {damage}: only {int(valid[1]):,} of its {size:,} bytes are valid"
    with suppress(OSError, msgspec.DecodeError):
        sizes = msgspec.json.decode((directory / _AOF_SIZE_FILENAME).read_bytes(), type=dict[str, int])
        if size < sizes.get(aof.name, 0):
            return f"the append-only file {aof} is truncated from {sizes[aof.name]:,} to {size:,} bytes"
    return None


def prepare_aof(directory: Path, executable: str) -> None:
    """Call before Redis starts. Records any data loss, and removes trailing zeros.

    Redis itself drops a partial last command.
    """
    if damage := find_aof_damage(directory, executable):
        recovery_hint = "send the latest events again with the same ids, or restore a backup"
        notices_path = directory / DATA_LOSS_FILENAME
        notice = f"{damage}, so the newest writes are lost: {recovery_hint}. Then delete {notices_path}"
        logger.error("Redis has lost data", reason=notice)
        with suppress(OSError):
            if notice not in _read_tail(notices_path):
                with notices_path.open("a") as file:
                    print(time.strftime("%Y-%m-%dT%H:%M:%SZ:", time.gmtime()), notice, file=file)
        if aof := _find_newest_aof(directory):
            os.truncate(aof, _find_end_of_data(aof))
    (directory / _AOF_SIZE_FILENAME).unlink(missing_ok=True)


def record_aof_size(directory: Path) -> None:
    """Call after Redis exits. Only the size reveals a later truncation at a command boundary."""
    with suppress(OSError):
        if aof := _find_newest_aof(directory):
            (directory / _AOF_SIZE_FILENAME).write_bytes(msgspec.json.encode({aof.name: aof.stat().st_size}))


def read_loss_notices(directory: Path) -> list[str]:
    """Return the notices that `prepare_aof` wrote, until an operator deletes their file."""
    return _read_tail(directory / DATA_LOSS_FILENAME).splitlines()


def _find_newest_aof(directory: Path) -> Path | None:
    manifest = _read_tail(directory / "appendonlydir/appendonly.aof.manifest")
    names = re.findall(r"^file (\S+) seq \d+ type i", manifest, re.MULTILINE)
    return aof if names and (aof := directory / "appendonlydir" / names[-1]).exists() else None


def _find_end_of_data(path: Path) -> int:
    """Return the file size without trailing zeros. A complete command ends in CRLF."""
    with path.open("rb") as file:
        for start in reversed(range(0, path.stat().st_size, _BLOCK_BYTES)):
            file.seek(start)
            if data := file.read(_BLOCK_BYTES).rstrip(b"\0"):
                return start + len(data)
    return 0


def _read_tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _BLOCK_BYTES, 0))
            return file.read().decode(errors="replace")
    except OSError:
        return ""
