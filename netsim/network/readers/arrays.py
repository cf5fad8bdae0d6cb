"""Named arrays: NumPy's .npz archives and MATLAB's .mat files."""

import zipfile
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.readers.files import FilePath, open_file, reading, suffix
from netsim.network.readers.matlab import as_numpy, load_variables


def read_arrays(path: FilePath) -> dict[str, Any]:
    """Every array in an .npz or .mat file, by name. Nothing is ever unpickled."""
    with reading(path), open_file(path, "rb") as file:
        if suffix(path) == ".mat":
            arrays = {name: as_numpy(name, value) for name, value in load_variables(file).items()}
        else:
            arrays = _archive(file)
        if not arrays:
            raise InputError("the file holds no arrays")
        return arrays


def _archive(file: IO[bytes]) -> dict[str, np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: _member(archive, name) for name in archive.files}
    except (zipfile.BadZipFile, RuntimeError):
        raise InputError(
            "this is not an .npz archive, or it is damaged; write it with numpy.savez(path, name=array), "
            "or end the name of a MATLAB file in .mat"
        ) from None


def _member(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        array = archive[name]
    except (ValueError, MemoryError, TokenError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{name!r} holds Python objects, and loading them could run code; "
                "save it as a rectangular array of numbers"
            ) from None
        raise InputError(f"the array {name!r} is damaged: {error}") from None
    if not isinstance(array, np.ndarray):
        raise InputError(f"{name!r} in the archive is not a NumPy array")
    return array
