"""HDF5 files, which MATLAB's v7.3 files are too. An array in a group is named "group/array"."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from cplx_mlp.data import limits, matlab

#: What the two parts of a complex number are called. h5py reads its own "r" and "i" by itself.
_PARTS = {("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")}


def sizes(path: Path) -> dict[str, int]:
    found = {}

    def note(name: str, item: object) -> None:
        # MATLAB keeps the contents of cells and objects under "#refs#" and "#subsystem#".
        if isinstance(item, h5py.Dataset) and not name.startswith("#"):
            found[name] = limits.size(item.shape or (), item.dtype.itemsize)

    with limits.reading(path, "an HDF5 file"), h5py.File(path) as file:
        file.visititems(note)
    return found


def read(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    with limits.reading(path, "an HDF5 file"), h5py.File(path) as file:
        return {name: _array(path, name, file[name]) for name in names}


def _array(path: Path, name: str, item: h5py.Dataset) -> np.ndarray:
    if h5py.check_string_dtype(item.dtype):
        return np.asarray(item.asstr("utf-8")[()], str)
    values = np.asarray(item[()])
    if tuple(part.lower() for part in values.dtype.names or ()) in _PARTS:
        real, imaginary = (values[part] for part in item.dtype.names)
        values = real.astype(np.result_type(real, np.complex64))
        values.imag = imaginary
    if "MATLAB_class" not in item.attrs:
        return values
    if "MATLAB_object_decode" in item.attrs:
        raise matlab.unreadable(path, name)
    if item.attrs.get("MATLAB_empty"):  # Its values are then its shape.
        return np.empty(0)
    values = values.T  # MATLAB stores its first axis last.
    match np.asarray(item.attrs["MATLAB_class"], "S").item():
        case b"char":
            return np.array(
                [row.astype("<u2").tobytes().decode("utf-16le").rstrip() for row in values]
            )
        case b"cell":
            cells = [_array(path, name, item.file[reference]) for reference in values.flat]
            return matlab.from_cells(path, name, cells, values.shape)
        case b"logical":
            return values.astype(bool)
    return values
