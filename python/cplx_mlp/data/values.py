"""From a file's array to samples, targets or labels, or to a line that says what is wrong."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cplx_mlp.data import cells, limits
from cplx_mlp.data.selection import Choice
from cplx_mlp.data.table import Table
from cplx_mlp.encoding import Label


def join_iq(where: Choice, values: np.ndarray, axis: int | None) -> np.ndarray:
    """Make complex numbers of the I and Q along an axis, or of a table's columns two by two."""
    if axis is None or values.dtype.kind not in "biuf":
        return values
    shape = values.shape
    if isinstance(where.file, Table) and shape[1] % 2 == 0:
        values, axis = values.reshape(len(values), -1, 2), 2
    if not -values.ndim <= axis < values.ndim or values.shape[axis] != 2:
        raise ValueError(
            f"{where} has shape {shape}, so its axis {axis} does not hold I and Q; "
            "--iq-axis names the axis of length 2, counting from 0"
        )
    i, q = np.moveaxis(values, axis, 0)
    joined = i.astype(np.result_type(values, np.complex64))
    joined.imag = q
    return joined


def numbers(where: Choice, values: np.ndarray) -> Tensor:
    """A finite tensor of shape (n, ...), in the narrowest float type that loses nothing."""
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{where} has dtype {values.dtype}; numbers are needed")
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"{where} has shape {values.shape}; (samples, ...) with values is needed")
    _require_finite(where, values)
    single, double = (np.complex64, complex) if values.dtype.kind == "c" else (np.float32, float)
    if np.can_cast(values.dtype, single):
        return torch.from_numpy(np.ascontiguousarray(values, single))
    if values.dtype.kind in "fc" and np.abs(values).max() > limits.MAX_MAGNITUDE:
        raise ValueError(f"{where} has values above {limits.MAX_MAGNITUDE:g}, too large to scale")
    return torch.from_numpy(np.ascontiguousarray(values, double))


def are_labels(y: np.ndarray) -> bool:
    """Text, one whole number a sample, or one-hot rows: anything else is a regression's targets."""
    return y.dtype.kind not in "biufc" or bool(_is_vector(y) and _whole(y).all()) or is_one_hot(y)


def is_one_hot(y: np.ndarray) -> bool:
    if y.dtype.kind not in "biuf" or y.ndim != 2 or _is_vector(y):
        return False
    return bool(((y == 1).sum(1) == 1).all() and np.count_nonzero(y) == len(y))


def labels(where: Choice, y: np.ndarray) -> np.ndarray:
    """`y` as a vector of strings, integers or booleans."""
    if not _is_vector(y):
        raise ValueError(
            f"{where} has shape {y.shape}; one label a sample is needed "
            "(pass --task classify to take the argmax of one-hot rows, or --task regress)"
        )
    y = y.reshape(-1)
    if y.dtype.kind == "S":
        try:
            return np.char.decode(y, "utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"{where} has bytes that are not UTF-8 text") from None
    if y.dtype.kind in "biuU":
        return y
    if y.dtype.kind not in "fc":
        raise ValueError(f"{where} has dtype {y.dtype}; labels are strings or whole numbers")
    _require_finite(where, y)
    if not (whole := _whole(y)).all():
        raise ValueError(
            f"{where} has the value {y[~whole][0]}; labels are strings or whole numbers"
        )
    return y.real.astype(np.int64)


def class_numbers(y: np.ndarray, known: Sequence[Label]) -> Tensor:
    """Each label's place among the known ones, or -2. Files differ in type: '0' matches 0."""
    exact = {label: place for place, label in enumerate(known)}
    loose = {_meaning(label): place for place, label in enumerate(known)}
    if len(loose) < len(known):  # Such as '1' and '01'.
        loose = {}
    names, inverse = np.unique(y, return_inverse=True)
    places = [exact.get(name, loose.get(_meaning(name), -2)) for name in names.tolist()]
    return torch.tensor(places)[torch.from_numpy(inverse)]


def _meaning(label: Label) -> object:
    if not isinstance(label, str):
        return label
    word = cells.is_word(label) and label.lower() not in ("true", "false")
    return label if word else cells.number(label.replace(",", "."))


def _is_vector(y: np.ndarray) -> bool:
    return y.ndim > 0 and y.size == max(y.shape)


def _whole(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "biu":
        return np.array(True)
    return (y == np.round(y.real)) & (np.abs(y).astype(float) <= 2**53)


def _require_finite(where: Choice, values: np.ndarray) -> None:
    if values.dtype.kind in "fc" and (bad := ~np.isfinite(values)).any():
        place = np.unravel_index(bad.argmax(), bad.shape)
        what = "a NaN" if np.isnan(values[place]) else "an infinite value"
        raise ValueError(f"{where} has {what} in sample {place[0]}")
