"""NumPy's .npz archives."""

import zipfile
from tokenize import TokenError

import numpy as np

from netsim.core.errors import InputError
from netsim.network.readers.files import FilePath, reading


def read_arrays(path: FilePath) -> dict[str, np.ndarray]:
    """Every array in an .npz file, by name. Nothing is ever unpickled."""
    with reading(path), open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = {name: _member(archive, name) for name in archive.files}
        except (zipfile.BadZipFile, RuntimeError):
            raise InputError(
                "this is not an .npz archive, or it is damaged; write it with numpy.savez(path, name=array)"
            ) from None
        if not arrays:
            raise InputError("the archive holds no arrays")
        return arrays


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
