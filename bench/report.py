"""Turns a folder's results.json into tables.md and speedup.png: `python bench/report.py FOLDER`."""

import json
import math
import sys
from pathlib import Path

from matplotlib.figure import Figure

from cplx_kernels._cli.bench.contention import NOTICE
from cplx_kernels._cli.bench.results import Row, mean_speedup, table, title

BARS = {
    "native": ("torch's complex Linear", "#1f6fb2"),
    "best": ("fastest baseline on that shape", "#e08a1e"),
}


def _machine_figures(results: dict, dense: list[Row]) -> list[str]:
    peak, fastest = results["peak_gflops"], max(dense, key=lambda row: row.gflops)
    (small, short), (large, long) = results["batch_scaling_seconds"].items()
    megabytes = {job: size / 2**20 for job, size in results["peak_bytes"].items()}
    ours, native = megabytes["training_step ours"], megabytes["training_step native"]
    subnormal = ""
    if times := results.get("subnormal_seconds"):  # Release 0.1.0 did not measure it.
        subnormal = (
            f"\n- A product on the output of torch's Gabor formula, which has subnormal values, "
            f"takes {times['gabor'] / times['normal']:.2f}x the time of one on normal values."
        )
    return [
        "## Peak rate, scaling and memory",
        f"- Multiply-adds in registers peak at {peak:.0f} GFLOP/s. {fastest.shape} reaches "
        f"{fastest.gflops / peak:.0%} of that counting 8MNK, and {0.75 * fastest.gflops / peak:.0%}"
        " counting the 6MNK that three products perform.\n"
        f"- {large} takes {long / short:.1f}x the time of {small}. Beyond the output, a product "
        f"and its weight gradient take {megabytes['workspace 163840']:.1f} MiB at the longer batch "
        f"and {megabytes['workspace 16384']:.1f} MiB at the shorter.\n"
        f"- A training step through 8 layers of {small} with relu peaks at {ours:.0f} MiB, "
        f"{ours / native:.2f}x native's {native:.0f} MiB.{subnormal}",
    ]


def _plot(panels: list[list[Row]], environment: dict[str, str], path: Path) -> None:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    (frames,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    for axes, rows in zip(frames, panels, strict=True):
        for shift, (baseline, (label, colour)) in zip((-0.2, 0.2), BARS.items(), strict=True):
            ratios = [*(row.speedup(baseline) for row in rows), mean_speedup(rows, baseline)]
            places = [index + shift for index in range(len(ratios))]
            bars = axes.barh(places, ratios, 0.38, color=colour, label=f"over {label}")
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        axes.set_yticks(range(len(rows) + 1), [*(row.shape for row in rows), "geometric mean"])
        axes.set_ylim(len(rows) + 0.6, -0.6)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            title="forward plus backward" if rows[0].backward else "forward", xlabel="speed-up"
        )
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    threads = "" if panels[0][0].backend == "triton" else f", {environment['threads']} threads"
    figure.suptitle(
        f"Complex linear layer with ReLU, M x K x N: {environment['device']}{threads}, "
        f"torch {environment['torch'].split('+')[0]}",
        fontsize=10,
    )
    figure.savefig(path, dpi=110)


def _with_nans(record: dict) -> dict:
    return {key: math.nan if value is None else value for key, value in record.items()}


def write(folder: Path) -> bool:
    """Returns whether every figure is valid. Nothing is drawn or summed up from void ones."""
    results = json.loads((folder / "results.json").read_text(), object_hook=_with_nans)
    sections = [(s["name"], [Row(**row) for row in s["rows"]]) for s in results["sections"]]
    headline = [rows for _, rows in sections if "naive" in rows[0].seconds]
    void = any(row.void for _, rows in sections for row in rows)
    losses = [
        f"- {row.shape} ({name}, {title(row)}): {row.speedup('best'):.2f}x "
        f"{min(row.seconds, key=row.seconds.get)}"
        for name, rows in sections
        for row in rows
        if row.speedup("best") < 1
    ]
    machine = []
    if "peak_gflops" in results:
        inputs = [results["peak_gflops"], *results["batch_scaling_seconds"].values()]
        inputs += results.get("subnormal_seconds", {}).values()
        if any(map(math.isnan, inputs)) or any(row.void for row in headline[0]):
            void, machine = True, ["## Peak rate, scaling and memory", "Void."]
        else:
            machine = _machine_figures(results, headline[0])
    parts = [
        "# Benchmark results",
        "Written by `bench/suite.py`. "
        + ", ".join(f"{key}: {value}" for key, value in results["environment"].items())
        + ".",
        *[f"**{NOTICE}**"] * void,
        "## Where a baseline is faster",
        "\n".join(losses) or f"On none of the rows below{' that are not void' * void}.",
        *machine,
        *(
            f"## {name[0].upper()}{name[1:]}: {title(rows[0])}\n\n{table(rows)}"
            for name, rows in sections
        ),
    ]
    (folder / "tables.md").write_text("\n\n".join(parts) + "\n")
    if any(row.void for rows in headline for row in rows):
        (folder / "speedup.png").unlink(missing_ok=True)  # an older plot would pass for this run's
    else:
        _plot(headline, results["environment"], folder / "speedup.png")
    return not void


if __name__ == "__main__":
    write(Path(sys.argv[1]))
