"""A benchmark's table, printed and stored. scripts/tables.py puts stored ones into the manual."""

import json
import math
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import contention

#: A column's title, and the format of its numbers, such as "{:.2f}x".
Columns = dict[str, str]
#: None is an empty cell, and NaN a figure that a busy machine made void.
Row = Sequence[float | str | None]


def line(columns: Columns, row: Row) -> str:
    cells = (
        (cell or "") if cell is None or isinstance(cell, str) else form.format(cell)
        for form, cell in zip(columns.values(), row, strict=True)
    )
    return re.sub(r"\bnan[x%]?", "void", f"| {' | '.join(cells)} |")


def head(columns: Columns) -> str:
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def command() -> str:
    """What started this process, less its output's place and this machine's folders."""
    words = [
        "FOLDER" if os.path.isabs(word) else word
        for before, word in zip(sys.orig_argv, sys.orig_argv[1:], strict=False)
        if "--out" not in (before, word)
    ]
    return shlex.join(["python", *words])


def save(
    path: Path | None, columns: Columns, rows: Iterable[Row], device: torch.device | str = "cpu"
) -> None:
    """Print each row as it comes, and store them all at `path`, unless one is void.

    For example, `save(path, {"Layer": "", "Speed-up": "{:.2f}x"}, [("Linear", 1.5)])`.
    """
    machine, kept = environment.describe(torch.device(device)), []
    print(f"{environment.summary(torch.device(device))}\n\n{head(columns)}")
    for row in rows:
        print(line(columns, row), flush=True)
        kept.append(list(row))
    if any(isinstance(cell, float) and math.isnan(cell) for row in kept for cell in row):
        raise SystemExit(contention.NOTICE)
    if path:
        table = {"command": command(), "machine": machine, "columns": columns, "rows": kept}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(table) + "\n")
