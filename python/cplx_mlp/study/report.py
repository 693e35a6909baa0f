"""Write the tables and plots of a study's folder."""

import math
import statistics
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cplx_mlp import plots
from cplx_mlp.files import write_whole
from cplx_mlp.study import paper, tables
from cplx_mlp.study.store import Store

FILES = ("tables.md", "results.csv", "accuracy.png", "weights.png")


def write(store: Store, protocol: tables.Protocol, out: Path) -> None:
    """The tables hold every stored run, and the plots those of `protocol`.

    Any rank may call this when it is done. It goes on until it has seen no new run, so the last
    to write has them all.
    """
    markdown, csv, accuracy, weights = (out / name for name in FILES)
    written = None
    while (records := store.records()) != written:
        write_whole(markdown, tables.markdown(records))
        write_whole(csv, tables.csv(records))
        if chosen := tables.arrange(records).get(protocol):
            plots.save(_accuracy(chosen, str(protocol)), accuracy)
            _save_weights(chosen, weights)
        written = records


def _accuracy(chosen: dict[tables.Table, tables.Cells], title: str) -> Figure:
    columns = min(len(chosen), 4)
    rows = -(-len(chosen) // columns)
    figure = Figure(figsize=(max(8, 3.2 * columns), 1 + 2.8 * rows), layout="constrained")
    names = dict.fromkeys(name for cells in chosen.values() for _, name, _ in cells)
    colours = {name: f"C{i}" for i, name in enumerate(names)}
    for i, (table, cells) in enumerate(chosen.items(), 1):
        _panel(figure.add_subplot(rows, columns, i), table, cells, colours)
    keys = [Line2D([], [], color=colour, label=name) for name, colour in colours.items()]
    keys += [Line2D([], [], color="0.3", label=label, **style) for label, style in _STYLES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=min(8, 2 + 2 * columns))
    figure.suptitle(title, fontsize=10)
    return figure


_STYLES: dict[str, dict[str, Any]] = {
    "complex": {"marker": "o", "markersize": 4},
    "real": {"marker": "+", "linestyle": "--", "linewidth": 0.8},
    "complex, in the paper": {"marker": "x", "linestyle": ":", "linewidth": 0.8},
}


def _panel(axes: Axes, table: tables.Table, cells: tables.Cells, colours: dict[str, str]) -> None:
    depths = sorted({k for k, _, _ in cells})
    for name, colour in colours.items():
        ours = [
            [tables.scores(cells.get((k, name, real), [])) for k in depths]
            for real in (False, True)
        ]
        curves = [[statistics.fmean(runs) if runs else None for runs in side] for side in ours]
        curves.append(
            [paper.reported(table.experiment, table.data, k, name, False) for k in depths]
        )
        for curve, style in zip(curves, _STYLES.values(), strict=True):
            axes.plot(depths, [math.nan if y is None else y for y in curve], color=colour, **style)
    title = f"Experiment {table.experiment}, {Path(table.data).name}"
    axes.set_title(title, parse_math=False, fontsize=10)
    axes.set(xlabel="k", xticks=depths, ylabel="test accuracy")


def _save_weights(chosen: dict[tables.Table, tables.Cells], path: Path) -> None:
    """The diagnostic for one complex cell of each data set: relu at k = 2, or the nearest."""
    panels = {}
    for table, cells in chosen.items():
        usable = [cell for cell in cells if not cell[2] and tables.scores(cells[cell])]
        if usable and table.data not in panels:
            k, name, _ = cell = min(usable, key=lambda c: (c[1] != "relu", abs(c[0] - 2)))
            histories = [
                r["metrics"]["weights"] for r in cells[cell] if not r["metrics"]["failure"]
            ]
            panels[table.data] = (f"{Path(table.data).name}, k = {k}, {name}", histories)
    if panels:
        plots.save(plots.weights(dict(panels.values())), path)
    else:
        path.unlink(missing_ok=True)
