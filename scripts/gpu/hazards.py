"""Scans Hopper code for the races that compilers have made around its matrix instruction, HGMMA.

HGMMA runs in the background. It reads its operands until the warps wait for its group, and the
hardware does not stop them from changing those meanwhile.
"""

import re
from collections.abc import Iterator

from scripts.gpu.offline import Instruction

OVERWRITTEN = "a register is written while HGMMA reads it"
UNGUARDED = "a shared store has no barrier after HGMMA"
UNSET = "an HGMMA descriptor may be unset"
#: No pipeline here keeps more groups running.
_MOST_GROUPS = 8


def _written(instruction: Instruction, bank: str) -> set[int]:
    """Numbers of the registers that it sets, in the bank "R" or "UR"."""
    opcode, (first, *others) = instruction.opcode, instruction.operands
    if instruction.stem in ("LOP3", "ULOP3", "SHFL", "R2UR") and re.fullmatch(r"U?P\w", first):
        first = others[0]  # a predicate is set too, and is named first
    target = re.fullmatch(rf"{bank}(\d+)", first)
    if not target or instruction.stem in ("BRA", "BAR", "R2P", "WARPSYNC"):
        return set()
    modifiers = opcode.split(".")[1:]
    count = 1
    if instruction.stem == "LDSM" and modifiers[-1] in ("2", "4"):
        count = int(modifiers[-1])
    elif "128" in modifiers:
        count = 4
    elif {"64", "WIDE"} & set(modifiers) or opcode == "CS2R":
        count = 2
    return set(range(int(target[1]), int(target[1]) + count))


def _register_operand(hgmma: Instruction) -> frozenset[int]:
    first = re.fullmatch(r"R(\d+)", hgmma.operands[1])
    return frozenset(range(int(first[1]), int(first[1]) + 4) if first else ())


def _races(program: list[Instruction], warps: int) -> Iterator[str]:
    """Follows every path, with the registers that each running group reads.

    The last group is the one that is still being issued. `since_barrier` says that another group
    of four warps may still be reading shared memory.
    """
    start = 0, (frozenset[int](),), False
    seen, waiting = {start}, [start]
    while waiting:
        index, groups, since_barrier = waiting.pop()
        instruction = program[index]
        if instruction.stem == "HGMMA":
            groups = (*groups[:-1], groups[-1] | _register_operand(instruction))
            if "gsb0" in instruction.operands:
                groups = (*groups[-_MOST_GROUPS:], frozenset())
            since_barrier = True
        elif instruction.opcode.startswith("WARPGROUP.DEPBAR"):
            groups = groups[-1 - int(instruction.operands[1], 16) :]
        elif instruction.stem == "BAR":
            since_barrier &= groups != (frozenset(),)
        elif _written(instruction, "R") & frozenset().union(*groups):
            yield OVERWRITTEN
        elif instruction.stem in ("STS", "STSM") and since_barrier and warps > 4:
            yield UNGUARDED
        states = {(after, groups, since_barrier) for after in instruction.following} - seen
        seen |= states
        waiting += states


def _unset_descriptors(program: list[Instruction]) -> Iterator[str]:
    """Finds the uniform registers that are set on every path to each instruction."""
    certain, waiting = {0: frozenset[int]()}, [0]
    while waiting:
        index = waiting.pop()
        now = certain[index] | _written(program[index], "UR")
        for after in program[index].following:
            if after not in certain or not certain[after] <= now:
                certain[after] = now & certain.get(after, now)
                waiting.append(after)
    for index, registers in certain.items():
        instruction = program[index]
        descriptor = re.search(r"gdesc\[UR(\d+)\]", " ".join(instruction.operands))
        if instruction.stem == "HGMMA" and descriptor:
            # Two registers describe each operand that is in shared memory.
            first, skipped = int(descriptor[1]), 2 if _register_operand(instruction) else 0
            if not registers.issuperset(range(first + skipped, first + 4)):
                yield UNSET


def hazards(program: list[Instruction], warps: int) -> set[str]:
    if not any(instruction.stem == "HGMMA" for instruction in program):
        return set()
    return {*_races(program, warps), *_unset_descriptors(program)}
