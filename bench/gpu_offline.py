"""Run the launchers without a GPU, and inspect the code that they would launch.

A stand-in for Triton's driver reports a chip and records launches. Everything above it is real:
the tile rule, the launchers, Triton's handling of arguments, and the compiler.
"""

import contextlib
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.cache import get_cache_manager

#: Capability: processors, and bytes of shared memory that a block may have.
CHIPS = {80: (108, 163 * 1024), 86: (84, 99 * 1024), 90: (132, 227 * 1024), 100: (148, 227 * 1024)}
MATRIX_OPCODES = ("HMMA", "HGMMA", "UTCHMMA")


class Launch(NamedTuple):
    name: str
    programs: int
    arguments: dict[str, Any]
    signature: dict[str, str]
    metadata: Any
    cubin: bytes


class Code(NamedTuple):
    registers: int
    #: Bytes of local memory for each thread, which is where spilled registers go.
    spilled: int
    shared: int
    #: Opcodes of the main loop: the one with the matrix instructions, or else the most work.
    loop: Counter[str]
    #: Whether a tile is read or written with threads running across its rows, not along them.
    scattered: bool


class _Driver:
    def __init__(self, capability: int) -> None:
        self.capability = capability
        self.launches: list[Launch] = []
        self.utils = self

    def get_current_device(self) -> int:
        return self.capability  # compiled kernels are kept by device, so each chip is one

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.capability, 32)

    def get_device_properties(self, device: int) -> dict[str, int]:
        return dict(zip(("multiprocessor_count", "max_shared_mem"), CHIPS[device], strict=True))

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[Any, ...]:
        return None, cubin, 0, 0, 1024

    def launcher_cls(self, source: Any, metadata: Any) -> Any:
        def launch(programs: int, y: int, z: int, stream: int, cubin: bytes, *rest: Any) -> None:
            arguments = dict(zip(source.fn.arg_names, rest[4:], strict=True))
            record = Launch(metadata.name, programs, arguments, source.signature, metadata, cubin)
            driver.active.launches.append(record)

        return launch


@contextlib.contextmanager
def launches_on(capability: int) -> Iterator[list[Launch]]:
    """Collect what is launched, for meta tensors, as if on such a chip."""
    previous, stand_in = driver._active, _Driver(capability)
    driver.set_active(stand_in)
    try:
        yield stand_in.launches
    finally:
        driver.set_active(previous)


def disassemble(launch: Launch) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(launch.cubin)
        file.flush()
        tools = triton.knobs.nvidia
        commands = [tools.cuobjdump.path, "-res-usage"], [tools.nvdisasm.path, "-c"]
        return "".join(
            subprocess.run([*command, file.name], capture_output=True, text=True, check=True).stdout
            for command in commands
        )


def read_code(launch: Launch) -> Code:
    text = disassemble(launch)
    usage = {name: int(value) for name, value in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", text)}
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops: list[list[str]] = []
    for line in text.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s+/\*[0-9a-f]+\*/\s+(@!?U?P\w+ +)?(\w+)", line):
            # An instruction under the false predicate is a scheduling filler that never runs.
            opcodes.append("NOP" if (instruction[1] or "").strip() == "@!PT" else instruction[2])
            target = re.search(r"\.L_x_\d+", line)
            if opcodes[-1] == "BRA" and target and target[0] in labels:
                loops.append(opcodes[labels[target[0]] :])
    # Waits on a barrier retry out of line, past the kernel's exit, and jump back.
    candidates = [Counter(loop) for loop in loops if "EXIT" not in loop]
    loop = max(candidates, key=_weight, default=Counter())
    spilled = usage["STACK"] + usage["LOCAL"]
    return Code(usage["REG"], spilled, launch.metadata.shared, loop, _scattered(launch))


def _weight(loop: Counter[str]) -> tuple[int, int]:
    matrix = sum(loop[opcode] for opcode in MATRIX_OPCODES)
    return matrix, -loop.total() if matrix else loop["FFMA"] + loop["LDG"] + loop["STG"]


def _scattered(launch: Launch) -> bool:
    path = get_cache_manager(launch.metadata.hash).get_file(f"{launch.name}.ttgir")
    ir = Path(path).read_text()
    firsts = dict(re.findall(r"(#blocked\d*) = .* order = \[(\d)", ir))
    tiles = re.findall(r"tensor<(\d\d+x\d\d+|[2-9]x\d\d+)x!tt.ptr<\w+>, (#blocked\d*)>", ir)
    return any(firsts[layout] == "0" for _, layout in tiles)
