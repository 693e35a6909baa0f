"""The manual's tables that sum up longer results. Each has the form that bench/stored.py writes."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from cplx_kernels._cli.bench.convolutions import LAYERS
from cplx_kernels._cli.bench.results import Row, mean_speedup

RESULTS = Path(__file__).resolve().parents[1] / "docs" / "results" / "cpu-zen3"
RATIO = "{:.2f}x"
#: The models of bench/whole_models.py that the README shows.
KNOWN = {
    "mnist-cnn": "torchcvnn's MNIST classifier",
    "dcunet": "asteroid's DCUNet",
    "dccrnet": "asteroid's DCCRNet",
    "fno": "neuraloperator's FNO",
    "wire": "WIRE",
    "torch-mlp": "an MLP of torch's complex layers",
}


def load(name: str) -> dict:
    return json.loads((RESULTS / f"{name}.json").read_text())


def _sections(name: str) -> list[tuple[str, list[Row]]]:
    return [(s["name"], [Row(**row) for row in s["rows"]]) for s in load(name)["sections"]]


def _table(commands: list[str], columns: dict[str, str], rows: Iterable) -> dict:
    machine = load("results")["environment"]
    command = "` and `".join(f"python {command}" for command in commands)
    return {"command": command, "machine": machine, "columns": columns, "rows": list(rows)}


def _figures(rows: list[Row]) -> list[float | None]:
    means = [mean_speedup(rows, b) if b in rows[0].seconds else None for b in ("native", "naive")]
    return [*means, min(row.speedup("native") for row in rows)]


_FIGURES = dict.fromkeys(["Against native", "Against naive", "Worst against native"], RATIO)


def _pass(rows: list[Row]) -> str:
    return "with backward" if rows[0].backward else "forward"


def products() -> dict:
    def title(name: str, first: Row) -> str:
        precision = f', `"{first.precision}"`' * (first.precision != "highest")
        return f"{name}, `{first.activation}`{precision}"

    rows = ([title(name, s[0]), _pass(s), *_figures(s)] for name, s in _sections("results"))
    return _table(["bench/suite.py"], {"Shapes": "", "Pass": "", **_FIGURES}, rows)


def convolutions() -> dict:
    def is_large(index: int) -> bool:
        layer = LAYERS[index]
        return min(layer.input[1], layer.n) >= 32 and math.prod(layer.kernel) >= 9

    rows = []
    for name, every in _sections("convolutions"):
        large = [row for index, row in enumerate(every) if is_large(index)]
        for title, chosen in (("all", every), ("large", large)):
            rows.append([title, name.partition(":")[0].split()[1], _pass(every), *_figures(chosen)])
    columns = {"Layers": "", "Channels": "", "Pass": "", **_FIGURES}
    return _table(["bench/convolutions.py"], columns, sorted(rows, key=lambda row: row[0]))


def layer_headline() -> dict:
    (dense,) = (s for _, s in _sections("results") if s[0].backward and "naive" in s[0].seconds)
    images = [row for _, s in _sections("convolutions") for row in s if row.backward]
    titles = "Against torch's complex layer", "Against the naive form"
    columns = {"With a ReLU, forward plus backward": "", **dict.fromkeys(titles, "{:.1f}x")}
    rows = (
        [f"{name}, mean of {len(s)} cases", *_figures(s)[:2]]
        for name, s in (("linear", dense), ("convolution", images))
    )
    return _table(["bench/suite.py", "bench/convolutions.py"], columns, rows)


def norms() -> dict:
    table, rows = load("layers"), []
    for name in dict.fromkeys(row[0] for row in table["rows"]):
        real, peers = zip(*(row[5:7] for row in table["rows"] if row[0] == name), strict=True)
        rows.append([name, *(f"{min(x):.1f}x to {max(x):.1f}x" for x in (peers, real))])
    columns = dict.fromkeys(["Layer", "Against peers", "Against real"], "")
    return table | {"columns": columns, "rows": rows}


def headline() -> dict:
    gains = {row[0]: row[2] for row in load("models")["rows"]}
    known = [[title, "`ck.accelerate`", gains[name]] for name, title in KNOWN.items()]
    others = [[row[0], "`ck.compile`", row[4]] for row in load("compiled")["rows"]]
    return _table(
        ["bench/whole_models.py", "-m bench.compiled_models FOLDER"],
        {"Model": "", "The one line": "", "Speed-up": "{:.1f}x"},
        sorted(known + others, key=lambda row: (row[1], -row[2] if row[2] != "fails" else 0)),
    )


SUMMARIES: dict[str, Callable[[], dict]] = {
    function.__name__.replace("_", " "): function
    for function in (products, convolutions, layer_headline, norms, headline)
}
