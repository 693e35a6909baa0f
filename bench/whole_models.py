"""Times a training step of whole models, as they are and after `ck.accelerate`."""

import argparse
import copy
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import memory
import real_models
import stored
import torch
import torch_models
from torch import Tensor, nn

import cplx_kernels as ck
from cplx_kernels._cli.bench.timing import interleave

MODELS = real_models.MODELS | torch_models.MODELS
#: On Intel processors subnormal numbers take most of WIRE's own step, so it is also timed without.
FLUSHED = "wire-flushed"
#: Outputs, gradients and buffers must agree to this relative error, or nothing is timed.
LIMIT = 1e-3


def build(name: str, device: torch.device) -> tuple[dict[str, nn.Module], Tensor]:
    torch.manual_seed(0)
    model, x = MODELS[name.removesuffix("-flushed")]()
    model.to(device)
    return {"original": model, "accelerated": ck.accelerate(copy.deepcopy(model))}, x.to(device)


def backward(model: nn.Module, x: Tensor) -> Tensor:
    model.zero_grad()
    y = model(x)
    (y - 0.5).abs().square().mean().backward()
    return y.detach()


def training_step(model: nn.Module, x: Tensor) -> Callable[[], None]:
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=1e-4)

    def step() -> None:
        backward(model, x)
        optimizer.step()

    step()  # The first makes the optimizer's state.
    return step


def errors(models: dict[str, nn.Module], x: Tensor) -> dict[str, float]:
    """The relative differences between the two models in one pass."""

    def joined(tensors: list[Tensor]) -> Tensor:
        return torch.cat([t.flatten().to(torch.complex128) for t in [x.new_zeros(1), *tensors]])

    def run(model: nn.Module) -> dict[str, Tensor]:
        output = backward(model, x)
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        buffers = [b for name, b in model.named_buffers() if "running" in name]
        return {
            "output": joined([output]),
            "gradients": joined(gradients),
            "buffers": joined(buffers),
        }

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        right, found = map(run, models.values())
    return {
        name: float((found[name] - value).norm() / value.norm().clamp(min=1e-300))
        for name, value in right.items()
    }


def peak_bytes(name: str, side: str, device: torch.device) -> int:
    """How far memory rises in a step, above the parameters and the optimizer's state."""
    models, x = build(name, device)
    step = training_step(models[side], x)
    models[side].zero_grad()
    if device.type == "cpu":
        return memory.rise_during(step)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    step()
    return torch.cuda.max_memory_allocated(device) - before


def measure(name: str, device: torch.device, seconds: float) -> dict:
    models, x = build(name, device)
    found = errors(models, x)
    if not max(found.values()) <= LIMIT:
        raise SystemExit(f"{name}: the accelerated model differs from the original: {found}")
    steps = {side: training_step(model, x) for side, model in models.items()}
    return {"errors": found, "seconds": interleave(steps, device, seconds)}


def in_new_process(*arguments: object, **environment: str) -> object:
    """Memory's high-water mark, and the threads' handling of subnormals, belong to a process."""
    command = [sys.executable, __file__, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


COLUMNS = {
    "Model": "",
    "Untouched": "{:.0f} ms",
    "Speed-up": "{:.2f}x",
    "Peak memory, of the untouched's": "{:.0%}",
    "Error": "{:.0e}",
}


def rows(names: list[str], device: torch.device, seconds: float) -> Iterator[stored.Row]:
    for name in names:
        try:
            MODELS[name.removesuffix("-flushed")]()
        except ImportError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        common = ("--model", name, "--device", device, "--seconds", seconds, "--only")
        sides, found = ("original", "accelerated"), in_new_process(*common, "time")
        theirs, ours = (found["seconds"][side] for side in sides)
        peaks = [in_new_process(*common, side, **memory.LIVE_MEMORY_ONLY) for side in sides]
        yield name, 1000 * theirs, theirs / ours, peaks[1] / peaks[0], max(found["errors"].values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="folder for models.json")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--model", action="append", choices=[*MODELS, FLUSHED], help="default: all")
    parser.add_argument("--seconds", type=float, default=10.0, help="least time spent on a model")
    parser.add_argument(
        "--only", choices=["time", "original", "accelerated"], help=argparse.SUPPRESS
    )
    options = parser.parse_args()
    device = options.device
    if options.only:
        (name,) = options.model
        torch.set_flush_denormal(name == FLUSHED)  # Before any thread starts: they inherit it.
        if options.only == "time":
            return print(json.dumps(measure(name, device, options.seconds)))
        return print(peak_bytes(name, options.only, device))

    names = options.model or [*MODELS, *[FLUSHED] * (device.type == "cpu")]
    path = options.out and options.out / "models.json"
    stored.save(path, COLUMNS, rows(names, device, options.seconds), device)


if __name__ == "__main__":
    main()
