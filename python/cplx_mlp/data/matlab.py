"""MATLAB's .mat files up to v7. Later ones are HDF5."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import scipy

from cplx_mlp.data import limits

_EIGHT_BYTES = ("double", "int64", "uint64", "sparse", "cell")


def sizes(path: Path) -> dict[str, int]:
    """The listing does not say which arrays are complex, so those are twice as large as it says."""
    return {
        name: limits.size(shape, 8 if kind in _EIGHT_BYTES else 4)
        for name, (shape, kind) in _listing(path).items()
    }


def read(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    listing, arrays = _listing(path), {}
    with limits.reading(path, "a MATLAB file"):
        for name in names:
            shape, kind = listing[name]
            if kind in ("struct", "object", "opaque", "function"):
                raise unreadable(path, name)
            values = scipy.io.loadmat(path, variable_names=[name])[name]
            if scipy.sparse.issparse(values):
                values = values.toarray()
            if kind == "cell":
                values = from_cells(path, name, list(values.flat), shape)
            elif kind == "char":  # The rows of a character matrix are padded with blanks.
                values = np.char.rstrip(values)
            arrays[name] = values.astype(bool) if kind == "logical" else values
    return arrays


def from_cells(
    path: Path, name: str, cells: list[np.ndarray], shape: tuple[int, ...]
) -> np.ndarray:
    """A cell array that holds one text or one number in each cell, as a plain array."""
    if any(cell.size != 1 for cell in cells):
        raise unreadable(path, name)
    return np.array([cell.item() for cell in cells]).reshape(shape)


def unreadable(path: Path, name: str) -> limits.Refusal:
    return limits.Refusal(
        f"{path}: {name} is not a plain array; in MATLAB, use cellstr(...) for categorical or "
        "string labels, table2array(...) for a table, cell2mat(...) for cells of arrays, and "
        "save(file, '-struct', ...) for a struct"
    )


def _listing(path: Path) -> dict[str, tuple[tuple[int, ...], str]]:
    with limits.reading(path, "a MATLAB file"), path.open("rb") as file:
        try:
            variables = scipy.io.whosmat(file, chars_as_strings=False)
        except TypeError:  # One object stops SciPy's listing, so take the variables one by one.
            variables = [_variable(one) for _, one in scipy.io.matlab.varmats_from_mat(file)]
    return {name: (shape, kind) for name, shape, kind in variables if not name.startswith("__")}


def _variable(file: IO[bytes]) -> tuple[str, tuple[int, ...], str]:
    try:
        return scipy.io.whosmat(file, chars_as_strings=False)[0]
    except TypeError:  # SciPy cannot tell an object's name either.
        return "an object that only MATLAB reads, such as a string or categorical", (), "opaque"
