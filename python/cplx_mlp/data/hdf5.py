"""HDF5 files, which MATLAB's v7.3 files are too. An array in a group is named "group/array"."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import scipy

from cplx_mlp.data import limits, matlab

#: What the two parts of a complex number are called. h5py reads its own "r" and "i" by itself.
_PARTS = {("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q")}
#: To one group. Links could otherwise double the names at each level.
_MOST_PATHS = 8


def sizes(path: Path) -> dict[str, int]:
    """A link that leads nowhere is listed with size 0, so that to ask for it is an error."""
    found, visits = {}, Counter[h5py.Group]()

    def visit(group: h5py.Group, prefix: str, above: tuple[h5py.Group, ...]) -> None:
        visits[group] += 1
        # MATLAB keeps the contents of cells and objects under "#refs#" and "#subsystem#".
        for name in sorted(name for name in group if not (prefix + name).startswith("#")):
            if (item := _follow(group, name)) is None:
                found[prefix + name] = 0
            elif isinstance(item, h5py.Dataset):
                found[prefix + name] = limits.size(item.shape or (), item.dtype.itemsize)
            elif "MATLAB_sparse" in item.attrs:
                found[prefix + name] = limits.size(_sparse_shape(item), 8)
            elif isinstance(item, h5py.Group) and item not in above and visits[item] < _MOST_PATHS:
                visit(item, f"{prefix}{name}/", (*above, item))

    with limits.reading(path, "an HDF5 file"), h5py.File(path) as file:
        visit(file, "", (file["/"],))
    return found


def distinct(path: Path, names: list[str]) -> list[str]:
    """One name for each array, where links give it several."""
    with h5py.File(path) as file:
        return list({_follow(file, name) or name: name for name in names[::-1]}.values())[::-1]


def read(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    with limits.reading(path, "an HDF5 file"), h5py.File(path) as file:
        return {name: _array(path, name, _present(file, name)) for name in names}


def _follow(group: h5py.Group, name: str) -> h5py.HLObject | None:
    with suppress(KeyError, RuntimeError):  # The second is for links that go round in a circle.
        return group[name]
    return None


def _present(file: h5py.File, name: str) -> h5py.HLObject:
    """The array, if all of it is there. HDF5 would fill in a missing source of a virtual one."""
    if (item := _follow(file, name)) is None:
        raise limits.Refusal(f"{file.filename}: {name} is missing, or links to something missing")
    for _, source, inner, _ in item.virtual_sources() if getattr(item, "is_virtual", 0) else ():
        own = Path(item.file.filename)
        places = [own.parent / source, own.parent / Path(source).name, Path(source)]
        places = [own] if source == "." else places
        if (place := next(filter(Path.is_file, places), None)) is not None:
            with h5py.File(place) as other:
                _present(other, inner)
        elif "%b" not in source:  # That stands for as many files as there are.
            raise limits.Refusal(f"{own}: part of {name} lies in {source}, which is missing")
    return item


def _sparse_shape(group: h5py.Group) -> tuple[int, int]:
    return int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1


def _array(path: Path, name: str, item: h5py.HLObject) -> np.ndarray:
    if "MATLAB_sparse" in item.attrs:  # By columns. One that is all zeros has only "jc".
        parts = (_array(path, name, item[k]) if k in item else () for k in ("data", "ir", "jc"))
        matrix = scipy.sparse.csc_array(tuple(parts), _sparse_shape(item))
        matrix.check_format()
        return matrix.toarray().astype(bool) if matrix.dtype == np.uint8 else matrix.toarray()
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
            # Its numbers are code points, or the halves of one as in UTF-16.
            texts = ("".join(map(chr, row)).encode("utf-16", "surrogatepass") for row in values)
            return np.array([text.decode("utf-16").rstrip("\0").rstrip() for text in texts])
        case b"cell":
            cells = [_array(path, name, item.file[reference]) for reference in values.flat]
            return matlab.from_cells(path, name, cells, values.shape)
        case b"logical":
            return values.astype(bool)
    return values
