"""What can be said of the GPU route with no GPU: its compiled code, its bytes, and its redone work.

    python -m scripts.gpu.report [--sm 80 86 90 100] [--activations NAME... | --activations all]
                               [--only code | bytes | redone] [--data-dir FOLDER]

It compiles training steps that reach every tile, scheme and kind of operand, and fails if any
kernel breaks a rule of `faults`. Compiled code says nothing about speed.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import triton

from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.gpu.plan import Launch, Plan
from scripts.gpu import redo
from scripts.gpu.hazards import hazards
from scripts.gpu.offline import CHIPS, MATRIX_OPCODES, Code, compiled_for, read_code
from scripts.gpu.plans import excess, layer, per_mode

#: M, K and N that reach each tile: shallow, small, medium, large, streamed, packed and wide packed.
SHAPES = [
    (4096, 2, 64),
    (128, 207, 207),
    (512, 512, 512),
    (16384, 64, 64),
    (65536, 181, 181),
    (8192, 512, 512),
    (4096, 4096, 4096),
]
TALL = [(65536, 181, 181), (16384, 256, 256)]


class Row(NamedTuple):
    kernel: str
    #: Operand types (c or r; a prime if transposed), tile, scheme and activation.
    variant: str
    code: Code
    faults: list[str]


def steps(capability: int, activations: list[str]) -> Iterator[dict[str, Plan]]:
    for shape in SHAPES:
        for precision in ("highest", "high", "medium"):
            common = capability, *shape, precision
            for name in activations:
                yield layer(*common, name, parts="y alone dz")
            if not activations:
                yield layer(*common)
                yield layer(*common, real_input=True)
                yield layer(*common, real_weight=True)
                yield layer(*common, "real", real_input=True, parts="y")
    if not activations:
        yield from (per_mode(capability, r, real) for r in (64, 512) for real in (False, True))


def _variant(launch: Launch) -> str:
    given = launch.arguments
    words = [
        "rc"[given[name].dtype.is_complex] + "'" * given.get(f"{name.upper()}_TRANSPOSED", False)
        for name in ("x", "w", "source", "a", "b")
        if given.get(name)
    ]
    for names in ("P Q", "ROWS COLUMNS", "SLICES COLUMNS", "TILE_ROWS TILE_COLUMNS TILE_DEPTH"):
        if names.split()[0] in given:
            words.append("x".join(str(given[name]) for name in names.split()))
    words += [given["SCHEME"]] if "SCHEME" in given else []
    words += [given[name].__name__ for name in ("ACTIVATION", "DERIVATIVE") if name in given]
    if launch.kernel.name == "direct_product":
        words += ["redo"] * bool(given["redo"]) + ["streamed"] * bool(given["packed_w"])
    elif launch.kernel.name == "packed_product":
        words.append(f"form {given['X_ROWS']}x{given['W_ROWS']}")
    return " ".join(words)


def faults(launch: Launch, code: Code, capability: int) -> list[str]:
    loop, scheme = code.loop, launch.arguments.get("SCHEME")
    rules = {
        "spills": code.spilled > 0,
        "too much shared memory": code.shared > CHIPS[capability][1],
        "scattered memory accesses": code.scattered,
        # Short of registers, or unsure of a race, ptxas puts a fence and a wait around every one.
        "HGMMA runs one at a time": loop["WARPGROUP"] >= 2 * loop["HGMMA"] > 4,
        **dict.fromkeys(hazards(code.program, launch.options["num_warps"]), True),
    }
    if launch.kernel.name in ("direct_product", "packed_product") and scheme != "fp32":
        rules["no matrix instructions"] = not any(loop[opcode] for opcode in MATRIX_OPCODES)
        if scheme.startswith("3x"):
            rules["sums stay in the tensor cores"] = loop["FADD"] + loop["FADD2"] == 0
    if launch.kernel.name == "packed_product":
        rules["shared stores in the loop"] = loop["STS"] + loop["STSM"] > 0
        rules["no HGMMA"] = capability == 90 and loop["HGMMA"] == 0
    return [fault for fault, present in rules.items() if present]


def rows(capability: int, work: Iterable[dict[str, Plan]]) -> Iterator[Row]:
    """One row for each distinct kernel that the work launches."""
    launches = [launch for step in work for plan in step.values() for launch in plan.launches]
    distinct = {launch.variant(): launch for launch in launches}.values()
    for launch in sorted(distinct, key=lambda launch: (launch.kernel.name, _variant(launch))):
        code = read_code(compiled_for(capability, launch))
        yield Row(launch.kernel.name, _variant(launch), code, faults(launch, code, capability))


def _print_code(capability: int, activations: list[str]) -> int:
    failed = 0
    print(f"{'kernel':17}{'variant':46}{'regs':>5}{'spill':>6}{'shared':>7}  main loop")
    for kernel, variant, code, found in rows(capability, steps(capability, activations)):
        shown = {*MATRIX_OPCODES, "STS", "STSM", "BAR", *dict(code.loop.most_common(3))}
        mix = " ".join(f"{op} {count}" for op, count in code.loop.most_common() if op in shown)
        numbers = f"{code.registers:5}{code.spilled:6}{code.shared:7}  {code.loop.total():4}"
        print(f"{kernel:17}{variant:46}{numbers}: {mix}", *(f"!{f}" for f in found), flush=True)
        failed += bool(found)
    print(f"{failed} kernels with faults")
    return failed


def _print_bytes(capability: int) -> None:
    print("Bytes that the plans move, over those of the three matrices")
    for shape in TALL:
        for name, plan in layer(capability, *shape, parts="y dx dw").items():
            figure = f"{excess(plan, *shape):.2f}x" if plan.launches else "the library's"
            print(f"{'x'.join(map(str, shape)):15}{name:4}{figure}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sm", type=int, nargs="+", choices=CHIPS, default=[90])
    parser.add_argument(
        "--activations",
        nargs="+",
        choices=[*ACTIVATIONS, "all"],
        default=[],
        metavar="NAME",
        help="report the forward and backward kernels of these, not the kinds of operand",
    )
    parser.add_argument("--only", choices=("code", "bytes", "redone"), help="one of the tables")
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=Path("~/.cache/cplx-mlp"),
        help="holds MNIST, on which the models of the last table are trained, or receives it",
    )
    options = parser.parse_args()
    if triton.knobs.runtime.interpret:
        parser.error("TRITON_INTERPRET is set, so nothing would be compiled; unset it")
    names = list(ACTIVATIONS) if "all" in options.activations else options.activations
    tables = [options.only] if options.only else ["code"] if names else ["code", "bytes", "redone"]
    failed = 0
    for capability in options.sm:
        print(f"\nsm_{capability}, Triton {triton.__version__}")
        if "code" in tables:
            failed += _print_code(capability, names)
        if "bytes" in tables:
            _print_bytes(capability)
    if "redone" in tables:
        print(f"\nStrips that are computed twice, on sm_{options.sm[0]}")
        for line in redo.table(options.data_dir, options.sm[0]):
            print(line, flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
