"""MATLAB's .mat files, and how their shapes become NumPy's."""

import warnings
from typing import IO, Any

import numpy as np

from netsim.core.errors import InputError


def load_variables(file: IO[bytes]) -> dict[str, Any]:
    """The variables as MATLAB holds them, or the fields of the only one if it is a struct."""
    from scipy.io import loadmat

    try:
        # Only mat_dtype tells logical from uint8, but it drops imaginary parts with no more than a warning.
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            loaded = loadmat(file, spmatrix=False, mat_dtype=True)
    except np.exceptions.ComplexWarning:
        raise InputError("the file holds complex numbers; save only real ones") from None
    except NotImplementedError:
        raise InputError("this is MATLAB's HDF5 format (7.3); save it again with save(..., '-v7')") from None
    except Exception as error:  # SciPy's reader has no one kind of error for a damaged file.
        raise InputError(
            f"this is not a binary MATLAB file, or it is damaged ({error}); write it with save(..., '-v7')"
        ) from None
    variables = {name: value for name, value in loaded.items() if name and not name.startswith("__")}
    if len(variables) == 1:
        (only,) = variables.values()
        if type(only) is np.ndarray and only.dtype.names and only.size == 1:
            return {name: only[name].item() for name in only.dtype.names}
    return variables


def is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "biuf"


def as_numpy(name: str, value: Any) -> Any:
    """MATLAB has no vectors and stacks matrices on the last axis; netsim stacks them on the first."""
    if type(value) is np.ndarray and value.dtype == object:
        return _from_cells(name, value)
    if not is_numeric(value):
        raise InputError(f"{name!r} is not an array of real numbers; save only those")
    if value.ndim == 3 and value.shape[0] == value.shape[1]:
        pages = np.moveaxis(value, 2, 0)
        if pages.shape == value.shape and not np.array_equal(pages, value):
            raise InputError(
                f"{name!r} is {len(value)} × {len(value)} × {len(value)}, so its first or last axis could "
                f"count the matrices; save them as a cell array, as num2cell({name}, [1 2]) makes of the last"
            )
        return pages
    if name[0].isupper() or value.ndim != 2:
        return value
    if not isinstance(value, np.ndarray) and (1 in value.shape or value.dtype.kind != "f"):
        value = value.toarray()
    return value.squeeze() if 1 in value.shape else value


def _from_cells(name: str, cells: np.ndarray) -> np.ndarray:
    parts = list(cells.ravel())
    if not parts or max(cells.shape) != len(parts) or not all(map(is_numeric, parts)):
        raise InputError(f"the cell array {name!r} should be one row or column of matrices")
    if len({part.shape for part in parts}) > 1:
        raise InputError(
            f"the cells of {name!r} differ in size; give lists of indices as one logical matrix, a row each"
        )
    return np.stack(parts) if all(isinstance(part, np.ndarray) for part in parts) else cells.ravel()
