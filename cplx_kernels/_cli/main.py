"""`python -m cplx_kernels`: check the kernels on this machine, time them, or tune them."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import cases, convolutions, results
from cplx_kernels._cli.check import checks
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime import backends, trust
from cplx_kernels._runtime.checks import ERROR_LIMITS

_DEFAULT_SHAPES = [shape for shape in cases.DENSE if shape.flops < 2e9]
#: The most elements in a benchmark's operand or result: 2 GiB each, of which it holds several.
_MOST_ELEMENTS = 2**28


def _check_device(device: torch.device) -> bool:
    backend = backends.backend_for(torch.empty(0, dtype=torch.complex64, device=device))
    before = set(trust.lost)
    outcomes = [(check.label, check.error(device), check.limit) for check in checks(device)]
    lost = [name for name in trust.lost if name not in before]
    failed = [(name, error, limit) for name, error, limit in outcomes if not error <= limit]
    name, error, limit = max(outcomes, key=lambda outcome: outcome[1] / outcome[2])
    print(
        f"{backend} on {device}: {len(outcomes) - len(failed)} of {len(outcomes)} checks passed; "
        f"nearest its limit: {name}, {error:.1e} of {limit:.0e}"
    )
    for name, error, limit in failed:
        print(f"  FAILED {name}: error {error:.1e}, limit {limit:.0e}")
    for name in lost:
        print(f"  FAILED {name}: a slower route stood in, and the warning above has the cause")
    if backend == "reference" and backends.REQUESTED != "reference":
        print("  FAILED to load the kernels: the warning above has the cause and the remedy")
        return False
    return not (failed or lost)


def check(_: argparse.Namespace) -> int:
    cpu = torch.device("cpu")
    print(environment.summary(cpu))
    default = backends.backend_for(torch.empty(0, dtype=torch.complex64))
    passed = [_check_device(cpu)]
    for backend in backends.cpu_backends():
        if backend != default:
            with backends.forced(backend):
                passed.append(_check_device(cpu))
    for index in range(torch.cuda.device_count()):
        print(f"cuda:{index} is {torch.cuda.get_device_name(index)}")
        passed.append(_check_device(torch.device("cuda", index)))
    return 0 if all(passed) else 1


def bench(options: argparse.Namespace) -> int:
    print(environment.summary(options.device))
    on_gpu = options.device.type == "cuda"
    if on_gpu and options.device.index is not None:
        torch.cuda.set_device(options.device)
    kind, baselines = cases.Case, ["native", "naive"]
    shapes: Sequence[object] = options.shape or _DEFAULT_SHAPES
    if options.convolutions:
        kind, baselines = convolutions.ConvolutionCase, list(convolutions.BASELINES)
        shapes = convolutions.layers(options.convolutions == "channels_last")
    for backward in (False, True):
        for cuda_graph in (False, True)[: 1 + on_gpu]:
            rows = []
            for shape in shapes:
                case = kind(shape, options.activation, options.precision, backward, options.device)
                rows.append(results.measure(case, baselines, options.seconds, cuda_graph))
            print(f"\n{results.title(rows[0])}\n\n{results.table(rows)}", flush=True)
    print(f"\n{results.legend(baselines)}")
    return 0


def tune(options: argparse.Namespace) -> int:
    tensor = torch.empty(0, dtype=torch.complex64, device=options.device)
    if backends.backend_for(tensor) != "triton":
        print(
            f"error: only the GPU kernels can be tuned, and {options.device} does not run them",
            file=sys.stderr,
        )
        return 2
    from cplx_kernels._cli import tune  # imports Triton

    return tune.run(options)


def _shape(text: str) -> cases.Shape:
    sizes = [
        int(size) if size.strip().isdecimal() else 0 for size in text.replace("x", ",").split(",")
    ]
    if len(sizes) != 3 or 0 in sizes:
        raise argparse.ArgumentTypeError(f"got {text!r}, but need three positive integers: M,K,N")
    m, k, n = sizes
    if max(m * k, k * n, m * n) > _MOST_ELEMENTS:
        raise argparse.ArgumentTypeError(f"{text} has a matrix of over {_MOST_ELEMENTS:,} elements")
    return cases.Shape(m, k, n)


def _device(text: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if text not in known:
        raise argparse.ArgumentTypeError(f"got {text!r}, but this machine has {', '.join(known)}")
    return torch.device(text)


def _new_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"got {text!r}, but need a file in a folder that exists")
    return path


def _add_shape_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        metavar="M,K,N",
        help="batch, inputs and outputs; may be repeated (default: a range of typical shapes)",
    )


def _add_timing_options(parser: argparse.ArgumentParser, unit: str) -> None:
    parser.add_argument("--precision", choices=ERROR_LIMITS, default="highest")
    parser.add_argument(
        "--device",
        type=_device,
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="cpu, cuda or cuda:N (default: the GPU where there is one)",
    )
    parser.add_argument(
        "--seconds", type=float, default=0.3, help=f"time spent on {unit} (default: 0.3)"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m cplx_kernels", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{check,bench,tune}")
    commands.add_parser(
        "check", help="compare every op on every back end of this machine with complex128"
    ).set_defaults(run=check)
    timing = commands.add_parser(
        "bench", help="time ours beside torch's complex Linear and four real products"
    )
    timing.set_defaults(run=bench)
    work = timing.add_mutually_exclusive_group()
    work.add_argument(
        "--convolutions",
        nargs="?",
        const="channels_first",
        choices=("channels_first", "channels_last"),
        help="time 14 convolutions of public models instead, in that memory format",
    )
    _add_shape_option(work)
    _add_timing_options(timing, "a row")
    timing.add_argument(
        "--activation",
        choices=ACTIVATIONS,
        default="relu",
        metavar="A",
        help="%(choices)s (default: relu)",
    )
    tuning = commands.add_parser(
        "tune", help="time the GPU routes on this card, and keep the winners"
    )
    tuning.set_defaults(run=tune)
    _add_shape_option(tuning)
    _add_timing_options(tuning, "timing a product")
    tuning.add_argument(
        "--gradients",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="tune the two products of the backward pass as well (default: yes)",
    )
    tuning.add_argument("--out", type=_new_file, help="also write every measurement here, as JSON")
    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except results.WrongResultError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
