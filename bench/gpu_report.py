"""Registers, spills, shared memory and main-loop instructions of the kernels. Needs no GPU.

    python -m bench.gpu_report [--sm 80 86 90 100] [--activations NAME... | --activations all]

It runs the launchers over training steps that reach every tile, scheme and kind of operand, and
fails if any kernel breaks a rule of `faults`. Compiled code says nothing about speed.
"""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import torch
import triton

from bench.gpu_offline import CHIPS, MATRIX_OPCODES, Code, Launch, launches_on, read_code
from cplx_kernels import gpu
from cplx_kernels.activations import ACTIVATIONS

Step = Callable[[], None]
#: M, K and N that reach each tile: shallow, small, medium, large, packed and wide packed.
SHAPES = [
    (4096, 2, 64),
    (128, 207, 207),
    (512, 512, 512),
    (16384, 64, 64),
    (65536, 181, 181),
    (4096, 4096, 4096),
]


class Row(NamedTuple):
    kernel: str
    #: Operand types (c or r; a prime if transposed), scheme, tile and activation.
    variant: str
    scheme: str | None
    code: Code


def _empty(*shape: int, real: bool = False) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32 if real else torch.complex64, device="meta")


def layer(
    m: int,
    k: int,
    n: int,
    precision: str = "highest",
    activation: str = "relu",
    real_input: bool = False,
    real_weight: bool = False,
    gradients: bool = True,
) -> None:
    """The launches of a layer's training step."""
    row = ACTIVATIONS[activation]
    x, w = _empty(m, k, real=real_input), _empty(n, k, real=real_weight)
    bias, dz = _empty(n), _empty(m, n)
    y = _empty(m, n, real=row.real_valued)
    b = _empty(n, real=row.per_feature == 1) if row.learnable else None
    z = _empty(m, n) if row.pullback and not row.saves_output else None
    constants = list(row.defaults)
    gpu.product(x, w, bias, b, y, z, activation, constants, precision, False, False)
    if row.pullback:
        gpu.activation_backward(y, y if z is None else z, b, dz, bias, b, activation, constants)
    if gradients:
        for left, right, out in ((dz, w.mT, x), (dz.mT, x.mT, w)):
            part = "identity" if out.is_complex() else "real"
            gpu.product(left, right, None, None, out, None, part, [], precision, False, True)


def per_mode(terms: int, real_input: bool = False) -> None:
    x, w = _empty(8, terms, 64, 33, real=real_input), _empty(terms, 64, 64, 33)
    gpu.modewise(x, w, _empty(8, 64, 64, 33), False, True, "highest")


def steps(activations: list[str]) -> Iterator[Step]:
    for shape in SHAPES:
        for precision in ("highest", "high", "medium"):
            for name in activations:
                yield partial(layer, *shape, precision, name, gradients=False)
            if not activations:
                yield partial(layer, *shape, precision)
                yield partial(layer, *shape, precision, real_input=True)
                yield partial(layer, *shape, precision, real_weight=True)
                yield partial(layer, *shape, precision, "real", real_input=True, gradients=False)
    if not activations:
        yield from (partial(per_mode, terms, real) for terms in (64, 512) for real in (False, True))


def _variant(launch: Launch) -> str:
    given = launch.arguments
    words = []
    for name in ("x", "w", "source", "a", "b"):
        if name in given:
            prime = "'" if given.get(f"{name.upper()}_TRANSPOSED", given.get("TRANSPOSED")) else ""
            words.append(("r" if launch.signature[name] == "*fp32" else "c") + prime)
    for names in (("PARTS", "DEPTH"), ("P", "Q"), ("TILE_ROWS", "TILE_COLUMNS", "TILE_DEPTH")):
        if names[0] in given:
            words.append("x".join(str(given[name]) for name in names))
    words += [given["SCHEME"]] if "SCHEME" in given else []
    words += [given[name].__name__ for name in ("ACTIVATION", "DERIVATIVE") if name in given]
    if given.get("X_ROWS") == 2:
        words.append("real-w")
    if launch.name == "direct_product" and given["redo"] is not None:
        words.append("redo")
    return " ".join(words)


def rows(capability: int, work: Iterable[Step]) -> list[Row]:
    """One row for each distinct kernel that the work launches."""
    with launches_on(capability) as launches:
        for step in work:
            step()
    distinct = {launch.metadata.hash: launch for launch in launches}.values()
    found = [Row(x.name, _variant(x), x.arguments.get("SCHEME"), read_code(x)) for x in distinct]
    return sorted(found, key=lambda row: row[:2])


def faults(row: Row, capability: int) -> list[str]:
    loop = row.code.loop
    matrix = sum(loop[opcode] for opcode in MATRIX_OPCODES)
    rules = {
        "spills": row.code.spilled > 0,
        "too much shared memory": row.code.shared > CHIPS[capability][1],
        "scattered memory accesses": row.code.scattered,
    }
    if row.kernel in ("direct_product", "packed_product") and row.scheme != "fp32":
        rules["no matrix instructions"] = matrix == 0
    if row.kernel == "packed_product":
        rules["shared stores in the loop"] = loop["STS"] + loop["STSM"] > 0
        if row.scheme == "3xfp16":
            rules["sums stay in the tensor cores"] = loop["FADD"] + loop["FADD2"] == 0
        if capability == 90:
            rules["no HGMMA"] = loop["HGMMA"] == 0
            # Short of registers, ptxas puts a fence and a wait around every one.
            rules["HGMMA runs one at a time"] = loop["WARPGROUP"] >= 2 * loop["HGMMA"]
    return [fault for fault, present in rules.items() if present]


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
    options = parser.parse_args()
    if triton.knobs.runtime.interpret:
        parser.error("TRITON_INTERPRET is set, so nothing would be compiled; unset it")
    names = list(ACTIVATIONS) if "all" in options.activations else options.activations
    failed = 0
    for capability in options.sm:
        print(f"\nsm_{capability}, Triton {triton.__version__}")
        print(f"{'kernel':17}{'variant':42}{'regs':>5}{'spill':>6}{'shared':>7}  main loop")
        for row in rows(capability, steps(names)):
            code, found = row.code, faults(row, capability)
            shown = {*MATRIX_OPCODES, "STS", "STSM", *dict(code.loop.most_common(4))}
            mix = " ".join(f"{op} {count}" for op, count in code.loop.most_common() if op in shown)
            numbers = f"{code.registers:5}{code.spilled:6}{code.shared:7}  {code.loop.total():4}"
            print(f"{row.kernel:17}{row.variant:42}{numbers}: {mix}", *(f"!{f}" for f in found))
            failed += bool(found)
    print(f"\n{failed} kernels with faults")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
