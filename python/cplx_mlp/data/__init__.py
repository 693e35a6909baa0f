"""Data sets by name or path."""

from collections.abc import Callable
from pathlib import Path

from cplx_mlp.data import npz, public, synthetic
from cplx_mlp.data.dataset import Dataset, Split

__all__ = ["BUILT_IN", "DEFAULT_DIR", "Dataset", "Split", "load"]

DEFAULT_DIR = Path("~/.cache/cplx-mlp")
BUILT_IN: dict[str, Callable[[Path], Dataset]] = {
    "quadrants": lambda _: synthetic.quadrants(),
    "quadrants-real": lambda _: synthetic.quadrants_real(),
    "mnist": public.mnist,
    "reuters": public.reuters,
    "cifar10": public.cifar10,
    "cifar100": public.cifar100,
}


def load(name: str, data_dir: Path = DEFAULT_DIR) -> Dataset:
    """A built-in data set, downloaded into `data_dir` if need be, or the path of an .npz."""
    if name in BUILT_IN:
        return BUILT_IN[name](data_dir.expanduser())
    return npz.load(npz_path(name))


def npz_path(name: str) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() != ".npz" and not path.is_file():
        raise ValueError(f"unknown data {name!r}; give {', '.join(BUILT_IN)} or an .npz file")
    return path
