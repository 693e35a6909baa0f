"""A user's own data: an .npz with `x` and `y`, and perhaps `x_test` and `y_test`."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from cplx_mlp.data.dataset import Dataset, Split, assemble
from cplx_mlp.encoding import Label

# The arrays' size in memory, counting at least 4 bytes a value, as training holds them.
MAX_BYTES = 2 * 2**30
MAX_CLASSES = 10_000
_MAX_MAGNITUDE = 1e150  # Its square still fits a double.
# What zipfile and NumPy raise on a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_DAMAGE_IN_HEADER = (ValueError, SyntaxError, tokenize.TokenError)


def load(path: Path) -> Dataset:
    arrays = read(path, required=("x", "y"), optional=("x_test", "y_test"))
    if ("x_test" in arrays) != ("y_test" in arrays):
        has, lacks = ("x_test", "y_test") if "x_test" in arrays else ("y_test", "x_test")
        raise ValueError(f"{path} has {has} but no {lacks}; give both or neither")
    x, y = _pair(path, arrays, "x", "y")
    names, numbers = np.unique(y, return_inverse=True)
    if len(names) < 2:
        raise ValueError(f"{path}: y has one class only, {names[0].item()!r}; two are needed")
    if len(names) > MAX_CLASSES:
        raise ValueError(f"{path}: y has {len(names):,} classes; the limit is {MAX_CLASSES:,}")
    labels: tuple[Label, ...] = tuple(names.tolist())
    test = None
    if "x_test" in arrays:
        x_test, y_test = _pair(path, arrays, "x_test", "y_test")
        shape, test_shape = (arrays[key].shape[1:] for key in ("x", "x_test"))
        # One of them may be flattened, but (4, 6) against (6, 4) would scramble the features.
        axes, test_axes = ([n for n in s if n != 1] for s in (shape, test_shape))
        if x.shape[1] != x_test.shape[1] or (
            axes != test_axes and min(len(axes), len(test_axes)) > 1
        ):
            raise ValueError(f"{path}: samples have shape {shape} in x but {test_shape} in x_test")
        if x.is_complex() != x_test.is_complex():
            x, x_test = x.to(torch.complex128), x_test.to(torch.complex128)
        number = {label: i for i, label in enumerate(labels)}
        if unknown := [label for label in np.unique(y_test).tolist() if label not in number]:
            raise ValueError(f"{path}: y_test has the label {unknown[0]!r}, which y lacks")
        test = Split(x_test, torch.tensor([number[label] for label in y_test.tolist()]))
    return assemble(str(path), Split(x, torch.from_numpy(numbers).long()), test, labels)


def read(
    path: Path, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> dict[str, np.ndarray]:
    """The named arrays. Their headers are checked before any of them is read."""
    file = path.open("rb")
    try:
        with file, zipfile.ZipFile(file) as archive:
            present = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            if missing := [key for key in required if key not in present]:
                raise _Refusal(
                    f"{path} has no array {' or '.join(missing)}, only {present[:10]}; save it as "
                    f"np.savez(file, {', '.join(f'{key}=...' for key in required)})"
                )
            keys = [key for key in (*required, *optional) if key in present]
            size = sum(_size(path, archive, key) for key in keys)
            if size > MAX_BYTES:
                raise _Refusal(
                    f"{path} needs {size / 2**30:,.2f} GiB in memory; "
                    f"the limit is {MAX_BYTES / 2**30:g} GiB"
                )
            return {key: _array(archive, key) for key in keys}
    except _Refusal:
        raise
    except (*_DAMAGE, *_DAMAGE_IN_HEADER) as error:
        raise ValueError(f"{path} is truncated, or not an .npz file ({error})") from error


def samples(path: Path, key: str, x: np.ndarray) -> Tensor:
    """`x` as a finite (n, features) tensor, in the narrowest float type that loses nothing."""
    if x.dtype.kind not in "biufc":
        raise ValueError(f"{path}: {key} has dtype {x.dtype}; numbers are needed")
    if x.ndim == 0 or x.size == 0:
        raise ValueError(f"{path}: {key} has shape {x.shape}; (samples, ...) with values is needed")
    x = x.reshape(len(x), -1)
    _require_finite(path, key, x)
    single, double = (np.complex64, np.complex128) if x.dtype.kind == "c" else (np.float32, float)
    if np.can_cast(x.dtype, single):
        return torch.from_numpy(np.ascontiguousarray(x, single))
    if x.dtype.kind in "fc" and np.abs(x).max() > _MAX_MAGNITUDE:
        raise ValueError(f"{path}: {key} has values above {_MAX_MAGNITUDE:g}, too large to scale")
    return torch.from_numpy(np.ascontiguousarray(x, double))


def label_values(path: Path, key: str, y: np.ndarray) -> np.ndarray:
    """`y` as a vector of strings, integers or booleans."""
    if y.ndim == 0 or y.size != max(y.shape):
        raise ValueError(
            f"{path}: {key} has shape {y.shape}; one label a sample is needed "
            f"(for one-hot rows, save {key}.argmax(1))"
        )
    y = y.reshape(-1)
    if y.dtype.kind == "S":
        try:
            return np.char.decode(y, "utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"{path}: {key} has bytes that are not UTF-8 text") from None
    if y.dtype.kind in "biuU":
        return y
    if y.dtype.kind not in "fc":
        raise ValueError(f"{path}: {key} has dtype {y.dtype}; labels are strings or whole numbers")
    _require_finite(path, key, y)
    whole = (y == np.round(y.real)) & (np.abs(y).astype(float) <= 2**53)
    if not whole.all():
        raise ValueError(
            f"{path}: {key} has the value {y[~whole][0]}; labels are strings or whole numbers"
        )
    return y.real.astype(np.int64)


class _Refusal(ValueError):
    """A sound file that cannot be used, as opposed to a damaged one."""


def _pair(
    path: Path, arrays: dict[str, np.ndarray], x_key: str, y_key: str
) -> tuple[Tensor, np.ndarray]:
    x, y = samples(path, x_key, arrays[x_key]), label_values(path, y_key, arrays[y_key])
    if len(x) != len(y):
        raise ValueError(
            f"{path}: {x_key} has {len(x)} samples (its first axis) but {y_key} has {len(y)} labels"
        )
    return x, y


def _size(path: Path, archive: zipfile.ZipFile, key: str) -> int:
    with archive.open(f"{key}.npy") as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise _Refusal(
            f"{path}: {key} holds pickled objects, which are not safe to load; "
            f"save {key}.astype(str) for text, or .astype(float) for numbers"
        )
    return math.prod(shape) * max(dtype.itemsize, 4)


def _array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    with archive.open(f"{key}.npy") as file:
        array = npy.read_array(file)
        # The checksum is compared at the end, which a damaged header could stop short of.
        if file.read(1):
            raise ValueError(f"{key} is longer than its header says")
        return array


def _require_finite(path: Path, key: str, values: np.ndarray) -> None:
    bad = ~np.isfinite(values)
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        kind = "a NaN" if np.isnan(values[where]) else "an infinite value"
        raise ValueError(f"{path}: {key} has {kind} in sample {where[0]}")
