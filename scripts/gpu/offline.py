"""Compile a plan's launches for a chip that is not there, and read the code."""

import re
import subprocess
from collections import Counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from cplx_kernels.gpu.devices import compile_launch
from cplx_kernels.gpu.plan import Launch

#: Capability: processors, and bytes of shared memory that a block may have.
CHIPS = {80: (108, 163 * 1024), 86: (84, 99 * 1024), 90: (132, 227 * 1024), 100: (148, 227 * 1024)}
MATRIX_OPCODES = ("HMMA", "HGMMA", "UTCHMMA")


class Instruction(NamedTuple):
    #: With its modifiers, as in "LDS.64".
    opcode: str
    operands: list[str]
    #: The indices of the instructions that can come next.
    following: list[int]

    @property
    def stem(self) -> str:
        return self.opcode.partition(".")[0]


class Code(NamedTuple):
    registers: int
    #: Bytes of local memory for each thread, which is where spilled registers go.
    spilled: int
    shared: int
    #: Opcodes of the main loop: the one with the matrix instructions, or else the most work.
    loop: Counter[str]
    #: Whether a tile is read or written with threads running across its rows, not along them.
    scattered: bool
    program: list[Instruction]


def compiled_for(capability: int, launch: Launch) -> Any:
    stand_in = SimpleNamespace(
        get_current_device=lambda: capability,  # kernels are kept by device, so each chip is one
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    previous = driver._active
    driver.set_active(stand_in)
    try:
        return compile_launch(launch)
    finally:
        driver.set_active(previous)


def parse(listing: str) -> list[Instruction]:
    """The instructions that nvdisasm printed."""
    labels: dict[str, int] = {}
    found = []
    for line in listing.splitlines():
        if label := re.match(r"\s*(\.L_x_\d+):", line):
            labels[label[1]] = len(found)
        elif match := re.match(r"\s*/\*[0-9a-f]+\*/\s+(@!?U?P\w+)? *([\w.]+) *(.*?) *;", line):
            found.append(match.groups())
    program = []
    for index, (predicate, opcode, text) in enumerate(found):
        if predicate == "@!PT":  # a scheduling filler that never runs
            opcode, text = "NOP", ""
        operands = [operand.strip() for operand in text.split(",")]
        leaves = opcode.startswith(("BRA", "EXIT")) and not predicate and len(operands) == 1
        following = [index + 1] if not leaves and index + 1 < len(found) else []
        if opcode.startswith("BRA"):
            following += [labels[name] for name in re.findall(r"\.L_x_\d+", text)]
        program.append(Instruction(opcode, operands, following))
    return program


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def read_code(compiled: Any) -> Code:
    cubin, tools = compiled.metadata_group[f"{compiled.name}.cubin"], triton.knobs.nvidia
    resources = _output(tools.cuobjdump.path, "-res-usage", cubin)
    usage = {name: int(size) for name, size in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", resources)}
    program = parse(_output(tools.nvdisasm.path, "-c", cubin))
    loops = [
        Counter(instruction.stem for instruction in program[start : end + 1])
        for end, last in enumerate(program)
        for start in last.following
        if start <= end
    ]
    # Waits on a barrier retry out of line, past the kernel's exit, and jump back.
    loop = max((loop for loop in loops if "EXIT" not in loop), key=_weight, default=Counter())
    spilled, scattered = usage["STACK"] + usage["LOCAL"], _scattered(compiled.asm["ttgir"])
    return Code(usage["REG"], spilled, compiled.metadata.shared, loop, scattered, program)


def _weight(loop: Counter[str]) -> tuple[int, int]:
    matrix = sum(loop[opcode] for opcode in MATRIX_OPCODES)
    return matrix, -loop.total() if matrix else loop["FFMA"] + loop["LDG"] + loop["STG"]


def _scattered(ir: str) -> bool:
    firsts = dict(re.findall(r"(#blocked\d*) = .* order = \[(\d)", ir))
    tiles = re.findall(r"tensor<(\d\d+x\d\d+|[2-9]x\d\d+)x!tt.ptr<\w+>, (#blocked\d*)>", ir)
    return any(firsts[layout] == "0" for _, layout in tiles)
