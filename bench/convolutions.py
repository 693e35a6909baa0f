"""Times the convolutions of public models, and writes convolutions.json and convolutions.md."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import memory
import torch

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench.contention import NOTICE
from cplx_kernels._cli.bench.convolutions import BASELINES, Convolution, ConvolutionCase, layers
from cplx_kernels._cli.bench.results import Row, figure, measure, table, title
from cplx_kernels._cli.bench.timing import interleave

#: The layer whose memory and scaling are measured.
PROBE = Convolution("probe", (2, 32, 96, 96), 32, (3, 3), 1, 1)


def sections(device: torch.device, seconds: float) -> Iterator[tuple[str, list[Row]]]:
    # A GPU needs more work to be busy.
    batches = 10 if device.type == "cuda" else 1
    for name in ("channels first", "channels last"):
        every = layers(name == "channels last", batches)
        for backward in (False, True):
            cases = (ConvolutionCase(c, "relu", "highest", backward, device) for c in every)
            rows = [measure(case, BASELINES, seconds) for case in cases]
            yield f"{name.capitalize()}: {title(rows[0])}", rows


def scaling(device: torch.device) -> dict[str, float]:
    """The time of a training step at ten times the size, over the probe's."""
    n, channels, height, width = PROBE.input
    inputs = {
        "probe": PROBE.input,
        "batch": (10 * n, channels, height, width),
        "pixels": (n, channels, 5 * height, 2 * width),
    }
    calls = {
        name: ConvolutionCase(
            dataclasses.replace(PROBE, input=shape), "relu", "highest", True, device
        ).call("ours")
        for name, shape in inputs.items()
    }
    times = interleave(calls, device, seconds=4)
    return {name: times[name] / times["probe"] for name in ("batch", "pixels")}


def peak_bytes(contender: str) -> int:
    """Of a training step on ten times the probe's batch, once a first has loaded its code."""
    layer = dataclasses.replace(PROBE, input=(10 * PROBE.input[0], *PROBE.input[1:]))
    step = ConvolutionCase(layer, "relu", "highest", True, torch.device("cpu")).call(contender)
    step()
    return memory.rise_during(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results"), help="folder for the results")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="least time spent on a row")
    parser.add_argument("--peak-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peak_of:
        print(peak_bytes(options.peak_of))
        return
    device = torch.device(options.device)
    options.out.mkdir(parents=True, exist_ok=True)
    results = {"format": 1, "environment": environment.describe(device), "sections": []}
    parts = [
        "# Convolutions",
        f"Written by `bench/convolutions.py`. {environment.summary(device)}.",
    ]

    def add(text: str) -> None:
        print(f"\n{text}", flush=True)
        parts.append(text)
        # JSON has no NaN, so a void time is null.
        plain = json.loads(json.dumps(results), parse_constant=lambda _: None)
        (options.out / "convolutions.json").write_text(json.dumps(plain) + "\n")
        (options.out / "convolutions.md").write_text("\n\n".join(parts) + "\n")

    for heading, rows in sections(device, options.seconds):
        results["sections"].append({"name": heading, "rows": list(map(dataclasses.asdict, rows))})
        add(f"## {heading}\n\n{table(rows)}")
    if device.type == "cpu":
        variables = os.environ | memory.LIVE_MEMORY_ONLY
        peaks = results["peak_bytes"] = {
            name: int(
                subprocess.check_output(
                    [sys.executable, __file__, "--peak-of", name], env=variables
                )
            )
            for name in ("ours", "native")
        }
        ratios = results["scaling"] = scaling(device)
        batch, pixels = (figure(ratio, "{:.1f}x") for ratio in ratios.values())
        add(
            f"## Scaling and memory\n\nA training step of {PROBE} takes {batch} the time at ten "
            f"times the batch, and {pixels} at ten times the pixels. At that batch it peaks at "
            f"{peaks['ours'] / 2**20:.0f} MiB, and native at {peaks['native'] / 2**20:.0f} MiB."
        )
    if any("void" in part for part in parts):
        raise SystemExit(NOTICE)


if __name__ == "__main__":
    main()
