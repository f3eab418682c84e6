"""Starting the managed Redis on a data directory that is damaged, locked or too new."""

import os

import pytest

from unbait.service.errors import UserError
from unbait.service.runtime import managed_redis
from unbait.service.runtime.managed_redis import find_managed_redis_url, run_managed_redis
from unbait.stream.storage.connection import connect_redis


def find_aof(directory):
    return next(directory.glob("appendonlydir/*.incr.aof"))


def write_keys(directory, *names):
    """Run Redis once, and return all of its keys."""
    with run_managed_redis(directory) as url, connect_redis(url) as client:
        for name in names:
            client.set(name, 1)
        return sorted(client.keys())


@pytest.mark.parametrize("lost_bytes", [5, len(b"*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$1\r\n1\r\n")])
def test_aof_truncation_within_or_between_commands_is_recorded(tmp_path, lost_bytes):
    write_keys(tmp_path, "a")
    write_keys(tmp_path, "b")
    assert not (tmp_path / "data-loss.txt").exists()
    os.truncate(aof := find_aof(tmp_path), aof.stat().st_size - lost_bytes)
    assert write_keys(tmp_path) == [b"a"]
    assert "is truncated" in (tmp_path / "data-loss.txt").read_text()


def test_corruption_in_the_middle_of_the_aof_is_not_repaired(tmp_path):
    write_keys(tmp_path, "a", "b")
    aof = find_aof(tmp_path)
    aof.write_bytes(damaged := aof.read_bytes().replace(b"*3", b"\0\0", 1))
    with pytest.raises(UserError, match=r"Bad file format.*redis-check-aof"):
        write_keys(tmp_path)
    assert aof.read_bytes() == damaged


def test_second_server_on_one_directory_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(managed_redis, "_LOCK_TIMEOUT_SECONDS", 0.1)
    with run_managed_redis(tmp_path), pytest.raises(UserError, match="another unbait is using"):
        write_keys(tmp_path)


def test_later_directory_format_is_rejected(tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(UserError, match="has format 2"):
        write_keys(tmp_path)


def test_directory_path_may_exceed_the_socket_path_limit(tmp_path):
    directory = tmp_path / ("x" * 120)
    with run_managed_redis(directory):
        assert find_managed_redis_url(directory)
    assert find_managed_redis_url(directory) is None
