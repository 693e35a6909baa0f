"""A file of named arrays, in any format, and which of them hold the samples and the targets."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np

from cplx_mlp.data import hdf5, matlab, npz

#: The usual names of the samples and of the targets, in lower case.
USUAL = {"x": ("x",), "y": ("y", "label", "labels", "target", "targets", "class")}
FORMATS = {".npz": npz, ".npy": npz, ".mat": matlab, ".h5": hdf5, ".hdf5": hdf5, ".hdf": hdf5}
_SPLITS = {"train": "train", "test": "test", "validation": "val", "valid": "val", "val": "val"}


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._format = FORMATS.get(path.suffix.lower(), npz)
        if path.suffix.lower() not in (".npz", ".npy") and h5py.is_hdf5(path):
            self._format = hdf5
        self._sizes = self._format.sizes(path)
        if not self._sizes:
            raise ValueError(f"{path} holds no arrays; a workbook has to be saved as CSV")
        self.names = list(self._sizes)

    def size(self, names: tuple[str, ...]) -> int:
        return self._sizes[names[0]]

    def read(self, names: tuple[str, ...]) -> np.ndarray:
        return self._format.read(self.path, names)[names[0]]

    def find(self, role: str, name: str | None, *, alone: bool, splits: tuple[str, ...]) -> str:
        """The array that is named, or else the usual one for "x" or "y".

        The first of `splits` that the file has is taken, where "" is a name with no split in it.
        `alone` says that the file is there for this role only, so that its one array will do.
        """
        if name is not None:
            wanted = name.strip("/")
            if found := self._one(role, wanted, lambda each: each.lower() == wanted.lower()):
                return found
        else:
            for split in splits:
                if found := self.partner(role, USUAL[role], split):
                    return found
            if alone and len(self._distinct(self.names)) == 1:
                return self.names[0]
        raise ValueError(
            f"{self.path} has no array {name or role}, only {listed(self.names)}; "
            f"name an array or a second file with --{role}"
        )

    def partner(self, role: str, stems: tuple[str, ...], split: str) -> str | None:
        """The array that has one of these stems and this split, if there is one."""
        exact = f"{stems[0]}_{split}".rstrip("_")
        found = self._one(role, exact, lambda each: parts(each) in [(s, split) for s in stems])
        # A broken link to a group named "test" has no size, and may have held the array.
        return found or next(
            (n for n in self.names if not self._sizes[n] and parts(n) == ("", split)), None
        )

    def _distinct(self, names: list[str]) -> list[str]:
        linked = self._format is hdf5 and len(names) > 1
        return hdf5.distinct(self.path, names) if linked else names

    def _one(self, role: str, exact: str, fits: Callable[[str], bool]) -> str | None:
        found = [exact] if exact in self.names else self._distinct(list(filter(fits, self.names)))
        if len(found) > 1:
            raise ValueError(f"{self.path} has {listed(found)}; choose one with --{role}")
        return found[0] if found else None


def parts(name: str) -> tuple[str, str]:
    """The stem and the split of a name: ("x", "val") for "X_val", "XValidation" and "valid/x"."""
    words = "|".join(_SPLITS)
    match = re.search(rf"(?:^|[\W_]|(?=[A-Z]))((?i:{words}))(?![a-z])", name)
    match = match or re.fullmatch(f"[xy]?({words})[xy]?", name, re.IGNORECASE)
    stem = name[: match.start(1)] + name[match.end(1) :] if match else name
    return re.sub(r"[\W_]", "", stem.lower()), _SPLITS[match[1].lower()] if match else ""


def listed(names: Sequence[object]) -> str:
    """The first and last of many names, with any odd character spelled out."""
    return str(list(names) if len(names) <= 20 else [*names[:14], "...", *names[-5:]])
