"""A user's own data: as a data set to train on, or as samples for a trained model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cplx_mlp.data import cells, limits, values
from cplx_mlp.data.arrays import listed
from cplx_mlp.data.dataset import Dataset, Split, assemble
from cplx_mlp.data.selection import Choice, Selection, for_predicting, for_training
from cplx_mlp.data.table import Table
from cplx_mlp.encoding import Encoding, Label, Layout, kind, same_samples

Shape = tuple[int, ...]


def load(path: Path, selection: Selection) -> Dataset:
    chosen = for_training(path, selection)
    x_of, y_of = chosen["train"]
    if isinstance(x_of.file, Table) and selection.iq_axis is not None:
        x_of.file.parts = cells.PART
    pairs = {split: _pair(x, y, selection) for split, (x, y) in chosen.items()}
    limits.require_room(path, sum(x.nbytes for x, _ in pairs.values()))
    regress = selection.task == "regress" or not (
        selection.task or values.are_labels(pairs["train"][1])
    )
    x = {split: values.numbers(chosen[split][0], pairs[split][0]) for split in chosen}
    warnings = tuple(
        f"{where.names[0]!r} counts the rows; if it is no measurement, leave it out with --{role}"
        for role, where, table in zip("xy", (x_of, y_of), pairs["train"], strict=True)
        if isinstance(where.file, Table) and table.ndim == 2 and (np.diff(table[:, 0]) == 1).all()
    )
    raw_y = {split: pairs.pop(split)[1] for split in chosen}
    _require_alike({chosen[split][0]: x[split] for split in chosen})
    if regress:
        y = {split: values.numbers(chosen[split][1], raw_y[split]) for split in chosen}
        _require_alike({chosen[split][1]: y[split] for split in chosen})
        y = {split: each.reshape(len(each), -1) for split, each in y.items()}
        labels = _target_names(y_of, y["train"].shape[1])
    else:
        labels, numbers = _classes({chosen[split][1]: raw_y[split] for split in chosen})
        y = dict(zip(chosen, numbers, strict=True))
    columns = x_of.names if isinstance(x_of.file, Table) else None
    target_names = y_of.names if y_of.file is x_of.file else None
    shape = tuple(x["train"].shape[1:])
    layout = Layout(shape, selection.iq_axis, columns, target_names, None if columns else x_of.name)
    splits = {split: Split(x[split].reshape(len(y[split]), -1), y[split]) for split in chosen}
    data = assemble(
        str(path), splits["train"], splits.get("test"), labels, validation=splits.get("val")
    )
    encoding, account = replace(data.encoding, layout=layout), tuple(_account(chosen, layout))
    return replace(data, encoding=encoding, account=account, warnings=warnings)


def _account(chosen: dict[str, tuple[Choice, Choice]], layout: Layout) -> Iterator[str]:
    """A line for each file, on how it was read."""
    for file in dict.fromkeys(choice.file for choice in chosen["train"]):
        x, y = (
            [name for choice in role if choice.file is file for name in choice.names]
            for role in zip(*chosen.values(), strict=True)
        )
        joined = [
            f"{names[a]} + j {names[b]}"
            for names in (x, y)
            if isinstance(file, Table)
            for a, b in cells.pairs(names, file.parts)
            if b is not None
        ]
        if x and layout.columns and layout.iq_axis is not None and layout.shape == (len(x) // 2,):
            joined = joined or [f"{a} + j {b}" for a, b in zip(x[::2], x[1::2], strict=True)]
        used = {*x, *y}
        unused = [name for name in file.names if name not in used]
        lists = {"samples": x, "targets": y, "joined": joined, "left out": unused}
        said = [f"{what} {listed(names)}" for what, names in lists.items() if names]
        yield f"{file.path}: {'; '.join([str(file)] * isinstance(file, Table) + said)}"


def for_model(path: Path, selection: Selection, encoding: Encoding) -> tuple[Tensor, Tensor | None]:
    """Samples that fit the model, and their true targets or class numbers if there are any."""
    layout = encoding.layout
    x_of, y_of = for_predicting(path, selection, layout)
    # An axis of an array says nothing of the order of a table's columns, nor the other way.
    if selection.iq_axis is None and isinstance(x_of.file, Table) == bool(layout.columns):
        selection = selection._replace(iq_axis=layout.iq_axis)
    if isinstance(x_of.file, Table) and (layout.iq_axis is not None or _kept_apart(encoding)):
        x_of.file.parts = cells.PART
    raw, shape = x_of.file.read(x_of.names), encoding.sample_shape
    try:
        x = values.join_iq(x_of, raw, selection.iq_axis)
    except ValueError as error:
        raise ValueError(f"{error}; the model needs complex samples of shape {shape}") from None
    limits.require_room(path, x.nbytes)
    if _is_matlab(x_of) and not same_samples(x.shape[1:], shape) and x.shape[:-1] == shape:
        x = np.moveaxis(x, -1, 0)
    samples = values.numbers(x_of, x)
    encoding.check(samples, str(x_of))
    if y_of is None:
        return samples, None
    try:
        return samples, _truth(x_of, x, y_of, selection.iq_axis, raw.shape, encoding)
    except ValueError:  # Unless they were asked for, they are a bonus, and stop nothing.
        if selection.y is None:
            return samples, None
        raise


def _kept_apart(encoding: Encoding) -> bool:
    """Whether the model read columns such as xRe and xIm as two values, as release 0.2.0 did."""
    names = (*(encoding.layout.columns or ()), *(encoding.layout.target_names or ()))
    outputs = len(encoding.labels) if encoding.targets else 1
    read = len(encoding.shift) + outputs * bool(encoding.layout.target_names)
    return bool(encoding.layout.columns) and len(cells.pairs(names, cells.ANY_PART)) < read


def _truth(
    x_of: Choice,
    x: np.ndarray,
    y_of: Choice,
    iq_axis: int | None,
    stored: Shape,
    encoding: Encoding,
) -> Tensor:
    if encoding.targets is None:
        y = _line_up(x_of, x, y_of, _targets(y_of, Selection(task="classify"), stored))[1]
        return values.class_numbers(values.labels(y_of, y), encoding.labels)
    shift = encoding.targets.shift
    how = Selection(iq_axis=iq_axis if shift.is_complex() else None, task="regress")
    y = _line_up(x_of, x, y_of, _targets(y_of, how, stored))[1]
    truth = values.numbers(y_of, y).reshape(len(y), -1)
    if (truth.shape[1], truth.is_complex()) != (len(shift), shift.is_complex()):
        raise ValueError(
            f"{y_of} has {truth.shape[1]} {kind(truth.is_complex())} values a sample; "
            f"the model predicts {len(shift)} {kind(shift.is_complex())} ones"
        )
    return truth


def _pair(x_of: Choice, y_of: Choice, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    x = x_of.file.read(x_of.names)
    y = _targets(y_of, selection, x.shape)
    return _line_up(x_of, values.join_iq(x_of, x, selection.iq_axis), y_of, y)


def _targets(y_of: Choice, selection: Selection, x_shape: Shape) -> np.ndarray:
    """Targets that are laid out as the samples are have their I and Q on the same axis."""
    file, axis = y_of.file, selection.iq_axis
    if isinstance(file, Table) and len(y_of.names) == 1 and x_shape:
        file.expect(x_shape[0])
        if selection.task != "regress":
            return file.read_labels(y_of.name)
    y = file.read(y_of.names)
    if selection.task == "classify":
        rows = y.T if _is_matlab(y_of) and not values.is_one_hot(y) else y
        return rows.argmax(1) if values.is_one_hot(rows) else y
    if y.ndim == len(x_shape) > 1 and not values.is_one_hot(y):
        with suppress(ValueError):
            return values.join_iq(y_of, y, axis)
    return y


def _line_up(
    x_of: Choice, x: np.ndarray, y_of: Choice, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Samples first. MATLAB's may come last, where the counts leave no other reading."""
    if x.ndim == 0 or y.ndim == 0:
        raise ValueError(f"{y_of if x.ndim else x_of} is one value; (samples, ...) is needed")
    if y.size == max(y.shape) and (len(x) > 1 or (_is_matlab(x_of) and x.shape[-1] == y.size)):
        y = y.reshape(-1)  # A row is a vector too, unless it is the targets of a single sample.
    if len(x) != len(y) and _is_matlab(y_of) and y.shape[-1] in (len(x), x.shape[-1]):
        y = np.moveaxis(y, -1, 0)
    if len(x) != len(y) == x.shape[-1] and _is_matlab(x_of):
        x = np.moveaxis(x, -1, 0)
    if len(x) != len(y):
        other = y_of.name if y_of.file is x_of.file else y_of
        tables = isinstance(x_of.file, Table) or isinstance(y_of.file, Table)
        hint = "; see --header and --no-header" * (tables and abs(len(x) - len(y)) == 1)
        raise ValueError(
            f"{x_of} has {len(x)} samples (its first axis) but {other} has {len(y)}{hint}"
        )
    return x, y


def _is_matlab(choice: Choice) -> bool:
    return choice.file.path.suffix.lower() == ".mat"


def _require_alike(splits: dict[Choice, Tensor]) -> None:
    (first, train), *others = splits.items()
    for other, split in others:
        shapes = tuple(train.shape[1:]), tuple(split.shape[1:])
        kinds = kind(train.is_complex()), kind(split.is_complex())
        if not same_samples(*shapes) or kinds[0] != kinds[1]:
            raise ValueError(
                f"{first.file.path}: samples are {kinds[0]} and {kinds[1]}, with shape {shapes[0]} "
                f"in {first.name} but {shapes[1]} in {other.name}; they must be alike"
            )


def _classes(splits: dict[Choice, np.ndarray]) -> tuple[tuple[Label, ...], list[Tensor]]:
    """The labels of the first split, and the class numbers of each."""
    splits = {where: values.labels(where, y) for where, y in splits.items()}
    first = next(iter(splits))
    labels = tuple(np.unique(splits[first]).tolist())
    if len(labels) < 2:
        raise ValueError(f"{first} has one class only, {list(labels)}; two are needed")
    if len(labels) > limits.MAX_CLASSES:
        raise ValueError(
            f"{first} has {len(labels):,} classes; the limit is {limits.MAX_CLASSES:,} "
            "(if they are quantities, pass --task regress)"
        )
    numbers = [values.class_numbers(y, labels) for y in splits.values()]
    for (where, y), each in zip(splits.items(), numbers, strict=True):
        if (each < 0).any():
            label = y[int(torch.argmin(each))].item()
            raise ValueError(f"{where} has the label {label!r}, which {first.name} lacks")
    return labels, numbers


def _target_names(y_of: Choice, count: int) -> tuple[Label, ...]:
    """A table's own names where it has one for each target, and else y, or y0, y1 and so on."""
    if isinstance(y_of.file, Table) and y_of.file.header_line:
        found = cells.pairs(y_of.names, y_of.file.parts)
        names = [y_of.names[a] if b is None else cells.stem(y_of.names[a]) for a, b in found]
        if len(set(names)) == count and all(names):
            return tuple(names)
    return ("y",) if count == 1 else tuple(f"y{i}" for i in range(count))
