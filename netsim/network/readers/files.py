"""Opening a file, and saying which file an error is about."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from netsim.core.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turn whatever is wrong with the file into one InputError that starts with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error, RecursionError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def suffix(path: FilePath) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def open_file(path: FilePath, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    return opener(path, mode, encoding=encoding)


def read_text(path: FilePath) -> str:
    with open_file(path, "rt", "utf-8-sig") as file:
        text = file.read()
    if not text.strip():
        raise InputError("the file is empty")
    return text
