"""Writing a file so that it is either whole or untouched."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stepmill_schemas.errors import InputError, StepmillError


def is_stream(path: Path) -> bool:
    """Whether the path is a device, pipe or open descriptor: to be written to, never replaced."""
    if str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) in ("/dev/fd", "/proc/self/fd"):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(path: Path) -> None:
    try:
        if is_stream(path):
            return
        target = path.resolve()
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} can't be written: {error}.") from None
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give -o a file's name.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: the folder {target.parent} doesn't exist. Create it, or change -o.")
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"{path}: no permission to write there. Change -o.")


@contextmanager
def writing(path: Path | None) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place when the block ends well. None is standard output."""
    try:
        if path is None or str(path) == "/dev/stdout":
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_stream(path):
            with path.open("ab") as stream:
                yield stream
        else:
            with _replacing(path.resolve()) as file:
                yield file
    except (StepmillError, BrokenPipeError):
        raise
    except OSError as error:
        raise StepmillError(f"{path or 'Standard output'} can't be written: {error.strerror or error}.") from error


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    # Always the same name, so the next run takes over what a killed one left.
    partial = path.with_name(f".{path.name[-60:]}.partial")
    with _locked(partial) as file:
        try:
            file.truncate()
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        partial.replace(path)


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    while True:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # The writer that we waited for may have renamed this very file into place.
            if path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield file
                return
