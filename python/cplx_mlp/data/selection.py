"""What `--x` and `--y` stand for: arrays, columns or second files. Chosen first, and then read."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from cplx_mlp.data import arrays, limits, table
from cplx_mlp.data.arrays import ArrayFile
from cplx_mlp.data.table import Dialect, Table
from cplx_mlp.encoding import Layout

Task = Literal["classify", "regress"]
SUFFIXES = (*arrays.FORMATS, *table.SUFFIXES)


class Selection(NamedTuple):
    """The options that say how to read a file. None leaves each to the file."""

    x: str | None = None
    y: str | None = None
    iq_axis: int | None = None
    task: Task | None = None
    dialect: Dialect = Dialect()


class Choice(NamedTuple):
    """One array of a file, or some columns of a table."""

    file: ArrayFile | Table
    names: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.names[0] if len(self.names) == 1 else f"{self.names[0]} to {self.names[-1]}"

    def __str__(self) -> str:
        return f"{self.file.path}: {self.name}"


def locate(path: Path, text: str | None) -> tuple[Path, str | None]:
    """The file and the name in "NAME", "FILE" or "FILE:NAME"."""
    if text is not None:
        file, _, name = text.rpartition(":")
        if text.lower().endswith(SUFFIXES):
            return Path(text).expanduser(), None
        if file.lower().endswith(SUFFIXES):
            return Path(file).expanduser(), name
    return path, text


def for_training(path: Path, selection: Selection) -> dict[str, tuple[Choice, Choice]]:
    """The samples and the targets of "train", and of "val" and "test" where the files have them."""
    (x_file, x_name), (y_file, y_name) = _open(path, selection, Layout())
    apart, splits = x_file is not y_file, ("", "train")
    if isinstance(x_file, ArrayFile):  # Its absence is the first thing to hear of.
        x_name = x_file.find("x", x_name, alone=True, splits=splits)
    y = _targets(y_file, y_name, apart, splits)
    x = _samples(x_file, x_name, y, splits)
    if x == y:
        raise ValueError(f"{x} cannot be both the samples and the targets; name two arrays")
    chosen = {"train": (x, y)}
    for split in ("val", "test"):
        found = [_partner(choice, role, split) for choice, role in ((x, "x"), (y, "y"))]
        if found[0] and found[1]:
            chosen[split] = (found[0], found[1])
        elif (lone := found[0] or found[1]) and split == "test":
            raise ValueError(
                f"{lone.file.path} has {lone.name} but no {'y' if found[0] else 'x'}_test; "
                "give both or neither"
            )
    _require_room([choice for pair in chosen.values() for choice in pair])
    return chosen


def for_predicting(
    path: Path, selection: Selection, layout: Layout
) -> tuple[Choice, Choice | None]:
    """The samples, and their targets if there are any. The names of training are tried first."""
    (x_file, x_name), (y_file, y_name) = _open(path, selection, layout)
    splits: tuple[str, ...] = ("", "test", "train")
    if isinstance(x_file, ArrayFile):
        x = None if x_name else _like(x_file, "x", layout.array, splits)
        x = x or _samples(x_file, x_name, None, splits)
        splits = (arrays.parts(x.name)[1],)
        y = _like(x_file, "y", next(iter(layout.target_names or ()), None), splits)
    else:
        x, y = _same_columns(x_file, layout) if x_name is None else (None, None)
    if selection.y is not None:
        y = _targets(y_file, y_name, x_file is not y_file, splits)
    elif y is None:
        with suppress(ValueError):
            y = _targets(y_file, None, False, splits)
    x = x or _samples(x_file, x_name, y, splits)
    if y and selection.y is None and y.file is x.file and set(y.names) & set(x.names):
        y = None
    _require_room([x, y] if y else [x])
    return x, y


def _like(file: ArrayFile, role: str, name: str | None, splits: tuple[str, ...]) -> Choice | None:
    """The array with the stem of this name, and the first of the splits that the file has."""
    for split in splits:
        if name and (found := file.partner(role, (arrays.parts(name)[0],), split)):
            return Choice(file, (found,))
    return None


def _same_columns(file: Table, layout: Layout) -> tuple[Choice | None, Choice | None]:
    columns, targets = layout.columns or (), layout.target_names or ()
    named = file.header_line and not all(name.startswith("column ") for name in columns)
    # Without headers, "column 2" is the same column only in a table of the same columns.
    if not columns or not (named or set(file.names) == {*columns, *targets}):
        return None, None
    if missing := [name for name in columns if name not in file.names]:
        raise file.lacks("x", f"{missing[0]!r}, which the model was trained on")
    has_targets = targets and set(targets) <= set(file.names)
    return Choice(file, columns), Choice(file, targets) if has_targets else None


def _open(
    path: Path, selection: Selection, layout: Layout
) -> list[tuple[ArrayFile | Table, str | None]]:
    places = [locate(path, selection.x), locate(path, selection.y)]
    typed = [part.strip() for _, name in places for part in (name or "").split(",")]
    hints = {name for name in typed if name and not name.isdigit()}
    hints |= {*(layout.columns or ()), *(layout.target_names or ())}
    whole = selection.x is None and not layout.columns
    files = {
        file: Table(file, selection.dialect, hints, whole and file == path)
        if file.suffix.lower() in table.SUFFIXES
        else ArrayFile(file)
        for file in dict(places)
    }
    return [(files[file], name) for file, name in places]


def _targets(
    file: ArrayFile | Table, name: str | None, alone: bool, splits: tuple[str, ...]
) -> Choice:
    if isinstance(file, ArrayFile):
        return Choice(file, (file.find("y", name, alone=alone, splits=splits),))
    names = file.find("y", name) if name else file.usual_targets()
    if not names and not alone:
        raise file.lacks("y", "y or label")
    return Choice(file, names or tuple(file.usual))


def _samples(
    file: ArrayFile | Table, name: str | None, y: Choice | None, splits: tuple[str, ...]
) -> Choice:
    if isinstance(file, ArrayFile):
        return Choice(file, (file.find("x", name, alone=True, splits=splits),))
    taken = y.names if y and y.file is file else ()
    names = [each for each in (file.find("x", name) if name else file.usual) if each not in taken]
    if not names:
        raise file.lacks("x", "besides the targets")
    return Choice(file, tuple(names))


def _partner(choice: Choice, role: str, split: str) -> Choice | None:
    """The array that goes with a training one: x_test for x, and rx_val for rx_train."""
    stem, own = arrays.parts(choice.name)
    if isinstance(choice.file, Table) or own not in ("", "train"):
        return None
    usual = arrays.USUAL[role]
    name = choice.file.partner(role, (stem, *usual) if stem in usual else (stem,), split)
    return Choice(choice.file, (name,)) if name else None


def _require_room(choices: list[Choice]) -> None:
    needed = sum(choice.file.size(choice.names) for choice in choices)
    limits.require_room(choices[0].file.path, needed)
