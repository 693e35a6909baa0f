"""A plan: the launches that compute one described problem, and the workspace that they need.

A planner is a function (plan, *views, *options) that adds launches to an empty plan. It sees no
tensor and no device, so its result depends on its arguments alone and can be kept.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.views import WORKSPACE, View, contiguous_strides

_ALIGNMENT = 256


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


class Chip(NamedTuple):
    #: 90 for sm_90.
    capability: int
    processors: int
    #: The routes that `python -m cplx_kernels tune` found fastest on this card.
    winners: Mapping[str, Any] = {}


class Launch(NamedTuple):
    kernel: Kernel
    #: Only the grid's first axis reaches 2^31, so it is the only one.
    programs: int
    #: By name, in the kernel's order. A pointer is a View, Blocks or None.
    arguments: dict[str, Any]
    #: Triton's options of compilation.
    options: dict[str, int]

    def variant(self) -> str:
        """What the compiled code depends on: types, constants and options."""
        parts = [
            value if name.isupper() else getattr(value, "dtype", value is None)
            for name, value in self.arguments.items()
        ]
        return repr([self.kernel.name, parts, self.options])


@dataclass
class Plan:
    chip: Chip
    launches: list[Launch] = field(default_factory=list)
    workspace_bytes: int = 0
    #: Runs the same kernels on a small problem on the given device, and says if they were right.
    probe: Callable[[torch.device], bool] | None = None
    _used: int = 0

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> View:
        """A contiguous, uninitialised part of the workspace."""
        view = View(WORKSPACE, dtype, shape, contiguous_strides(shape), self._used)
        self._used += _ALIGNMENT * cdiv(view.nbytes, _ALIGNMENT)
        self.workspace_bytes = max(self.workspace_bytes, self._used)
        return view

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The workspace that is taken inside is used again by the launches after it."""
        before = self._used
        yield
        self._used = before

    def launch(
        self,
        kernel: Kernel,
        programs: int,
        /,
        *,
        warps: int,
        stages: int = 1,
        all_registers: bool = False,
        **arguments: Any,
    ) -> None:
        """Add a launch.

        Left to itself, ptxas may spill a few registers to fit one more block on a processor.
        `all_registers` stops that, which suits products; it would slow a memory-bound kernel.
        """
        if misfits := arguments.keys() ^ set(kernel.names):
            raise TypeError(f"{kernel.name} lacks, or does not take, {', '.join(sorted(misfits))}")
        options = {"num_warps": warps, "num_stages": stages}
        if all_registers:
            options["maxnreg"] = min(255, 2048 // warps)
        ordered = {name: arguments[name] for name in kernel.names}
        self.launches.append(Launch(kernel, programs, ordered, options))


Planner = Callable[..., None]


def make_plan(planner: Planner, chip: Chip, *arguments: Any) -> Plan:
    plan = Plan(chip)
    planner(plan, *arguments)
    return plan
