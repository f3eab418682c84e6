"""A backup file: gzipped JSON Lines. The first line names the format, and each other one is a piece."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from unbait.service.errors import UserError
from unbait.stream.storage.backup import BackupChunk

FORMAT_VERSION = 1
_FORMAT_NAME = "unbait-backup"


def write_backup(path: Path, pieces: Iterable[BackupChunk]) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, "backup")
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            with gzip.GzipFile("", "wb", 1, file) as compressed:
                compressed.write(msgspec.json.encode({_FORMAT_NAME: FORMAT_VERSION}) + b"\n")
                compressed.writelines(msgspec.json.encode(piece) + b"\n" for piece in pieces)
            file.flush()
            os.fsync(file)
        temporary_path.replace(path)


def read_backup(path: Path) -> Iterator[BackupChunk]:
    """Yield the chunks of the backup at `path`. Raise UserError if it is invalid or in a later format."""
    try:
        with gzip.open(path) as file:
            version = msgspec.json.decode(file.readline(100), type=dict[str, int]).get(_FORMAT_NAME)
            if version != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade unbait"
                )
            yield from map(msgspec.json.Decoder(BackupChunk).decode, file)
    except (EOFError, zlib.error, gzip.BadGzipFile, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a complete backup of unbait: {error}") from None
