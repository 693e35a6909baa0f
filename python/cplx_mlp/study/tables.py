"""Stored runs as tables: Markdown beside the paper's figures, and CSV with a row a run."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp.diagnostic import following
from cplx_mlp.files import csv_text
from cplx_mlp.study import paper
from cplx_mlp.study.store import FORMAT_VERSION, Record


class Protocol(NamedTuple):
    recipe: str
    revision: int
    head: str
    epochs: int
    batch_size: int

    def __str__(self) -> str:
        return (
            f"Recipe {self.recipe} (revision {self.revision}), {self.head} head, "
            f"{self.epochs} epochs, batches of {self.batch_size}"
        )


class Table(NamedTuple):
    experiment: int
    data: str
    fingerprint: str


#: The runs of each (k, activation, real): they differ in their seeds alone.
Cells = dict[tuple[int, str, bool], list[Record]]


def arrange(records: Iterable[Record]) -> dict[Protocol, dict[Table, Cells]]:
    """Group the runs, in the paper's order. Runs with other settings or data never share a cell."""
    groups: dict[Protocol, dict[Table, Cells]] = defaultdict(lambda: defaultdict(dict))
    for record in sorted(records, key=_order):
        run = record["run"]
        protocol = Protocol(*(run[key] for key in Protocol._fields))
        cells = groups[protocol][Table(*(run[key] for key in Table._fields))]
        cells.setdefault((run["k"], run["activation"], run["real"]), []).append(record)
    return groups


def scores(records: Iterable[Record]) -> list[float]:
    """The test accuracies of the runs that did not fail."""
    return [r["metrics"]["test_accuracy"] for r in records if not r["metrics"]["failure"]]


def markdown(records: Iterable[Record]) -> str:
    lines = [
        "# Test accuracy of real and complex MLPs",
        "",
        "A plain figure is one run. Several seeds give the mean ± standard deviation of the runs",
        "that finished, and the best. A failed run went non-finite. The paper's columns are from",
        "Mönning and Manandhar (2018): the best of 10 runs of 100 epochs.",
    ]
    for protocol, tables in arrange(records).items():
        lines += ["", f"## {protocol}"]
        names = [table[:2] for table in tables]
        for table, cells in tables.items():
            title = f"Experiment {table.experiment}, {_literal(table.data)}"
            if number := paper.table_number(table.experiment, table.data):
                title += f" (the paper's Table {number})"
            if names.count(table[:2]) > 1:
                title += f", contents {table.fingerprint}"
            lines += ["", f"### {title}", ""]
            lines += ["| k | Activation | Real | Paper | Complex | Paper |", "|---" * 6 + "|"]
            for k, activation in dict.fromkeys(cell[:2] for cell in cells):
                row = [str(k), activation]
                for real in (True, False):
                    theirs = paper.reported(table.experiment, table.data, k, activation, real)
                    row.append(summary(cells.get((k, activation, real), [])))
                    row.append("" if theirs is None else f"{theirs:.4f}")
                lines.append(f"| {' | '.join(row)} |")
    return "\n".join(lines) + "\n"


def summary(records: Sequence[Record]) -> str:
    finished = scores(records)
    parts = [f"{statistics.fmean(finished):.4f}"] if finished else []
    if len(finished) > 1:
        parts[0] += f" ± {statistics.stdev(finished):.4f}"
        parts.append(f"best of {len(finished)}: {max(finished):.4f}")
    if failed := len(records) - len(finished):
        parts.append(f"{failed} of {len(records)} failed")
    return ", ".join(parts)


def csv(records: Iterable[Record]) -> str:
    run_keys = (*Protocol._fields, *Table._fields, "k", "activation", "real", "seed")
    metric_keys = ("real_parameters", "backend", "kept_epoch", "failure")
    accuracies = ("validation_accuracy", "test_accuracy")
    rows: list[Sequence[object]] = [
        ("format_version", *run_keys, *metric_keys, *accuracies, "following")
    ]
    for record in sorted(records, key=_order):
        run, metrics = record["run"], record["metrics"]
        figures = [metrics[key] for key in accuracies]
        figures.append(None if run["real"] or metrics["failure"] else following(metrics["weights"]))
        rows.append(
            (
                FORMAT_VERSION,
                *(run[key] for key in run_keys),
                *(metrics[key] for key in metric_keys),
                *(None if figure is None else f"{figure:.4f}" for figure in figures),
            )
        )
    return csv_text(rows)


def _order(record: Record) -> tuple[object, ...]:
    run = record["run"]
    return (
        run["recipe"] != "stable",
        *(run[key] for key in Protocol._fields),
        run["experiment"],
        (*paper.DATA_SETS, run["data"]).index(run["data"]),
        run["data"],
        run["fingerprint"],
        run["k"],
        (*ACTIVATIONS, run["activation"]).index(run["activation"]),
        run["real"],
        run["seed"],
    )


def _literal(text: str) -> str:
    """A file's name, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*_{}\[\]<>()#|~&$!])", r"\\\1", " ".join(text.splitlines()))
