"""Data sets by name or path."""

from collections.abc import Callable
from pathlib import Path

from cplx_mlp.data import own, public, synthetic
from cplx_mlp.data.dataset import Dataset, Split
from cplx_mlp.data.selection import Selection, locate
from cplx_mlp.data.table import Dialect

__all__ = ["BUILT_IN", "DEFAULT_DIR", "Dataset", "Dialect", "Selection", "Split", "files", "load"]

DEFAULT_DIR = Path("~/.cache/cplx-mlp")
BUILT_IN: dict[str, Callable[[Path], Dataset]] = {
    "quadrants": lambda _: synthetic.quadrants(),
    "quadrants-real": lambda _: synthetic.quadrants_real(),
    "mnist": public.mnist,
    "reuters": public.reuters,
    "cifar10": public.cifar10,
    "cifar100": public.cifar100,
}


def load(name: str, data_dir: Path = DEFAULT_DIR, selection: Selection | None = None) -> Dataset:
    """A built-in data set, downloaded into `data_dir` if need be, or the path of a user's file."""
    selection = selection or Selection()
    if name not in BUILT_IN:
        return own.load(path_of(name), selection)
    if selection not in (Selection(), Selection(task="classify")):
        raise ValueError(
            f"--data is {name}, a built-in classification task; the options that say how to read "
            "data need --data to name a file of your own"
        )
    return BUILT_IN[name](data_dir.expanduser())


def files(name: str, data_dir: Path, selection: Selection) -> list[Path]:
    """Every file that `load` may read."""
    if name in BUILT_IN:
        return list((data_dir.expanduser() / name).rglob("*"))
    path = path_of(name)
    return [path, *(locate(path, text)[0] for text in (selection.x, selection.y))]


def path_of(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.suffix and not path.is_file():
        raise ValueError(f"unknown data {name!r}; give {', '.join(BUILT_IN)} or a file")
    return path
