"""Running a planner's launches: plan once for each described problem, then replay."""

from collections.abc import Hashable
from typing import Any

import torch

from cplx_kernels._runtime.trust import warn_once
from cplx_kernels.gpu import trust
from cplx_kernels.gpu.devices import FIRST_ARGUMENT, STREAM, Device, KernelError, device_at
from cplx_kernels.gpu.plan import Plan, Planner, make_plan
from cplx_kernels.gpu.views import Blocks, View, describe

#: When this many plans are kept, all are dropped. Making one again compiles nothing.
MOST_PLANS = 2048
_replays: dict[Hashable, "Replay | None"] = {}


class Replay:
    """A plan with its kernels loaded, and all arguments but the addresses ready."""

    def __init__(self, plan: Plan, device: Device) -> None:
        self.plan, self._device = plan, device
        self._steps, self.fingerprints = [], set()
        for launch in plan.launches:
            run, handles, fingerprint = device.load(launch)
            ready = [launch.programs, 1, 1, None, *handles, None, None, None]
            pointers, descriptors = [], []
            for place, value in enumerate(launch.arguments.values(), FIRST_ARGUMENT):
                if isinstance(value, Blocks):
                    descriptors.append((place, device.descriptors(value)))
                    value = value.view
                if isinstance(value, View):
                    pointers.append((place, value.slot, value.offset))
                ready.append(value)
            self._steps.append((launch.kernel.name, run, ready, pointers, descriptors))
            self.fingerprints.add(fingerprint)

    def __call__(self, tensors: Any, index: int) -> None:
        """Launch on the current stream of the device with this index."""
        device = self._device
        if device.current() != index:
            with torch.cuda.device(index):
                return self(tensors, index)
        if size := self.plan.workspace_bytes:
            tensors = (*tensors, tensors[0].new_empty(size, dtype=torch.uint8))
        address, stream = device.address, device.stream(index)
        for name, run, ready, pointers, descriptors in self._steps:
            arguments = ready.copy()
            arguments[STREAM] = stream
            for place, slot, offset in pointers:
                arguments[place] = address(tensors[slot]) + offset
            for place, descriptor_at in descriptors:
                arguments[place] = descriptor_at(arguments[place])
            try:
                run(*arguments)
            except RuntimeError as error:
                raise KernelError(name, f"it did not launch: {error}") from error


def _remember(key: Hashable, replay: Replay | None) -> None:
    if len(_replays) >= MOST_PLANS:
        _replays.clear()
    _replays[key] = replay


def _prepare(key: Hashable, planner: Planner, tensors: Any, options: Any) -> Replay | None:
    device = device_at(tensors[0].get_device())
    plan = make_plan(planner, device.chip, *describe(tensors), *options)
    replay = Replay(plan, device) if plan.launches else None
    if replay and not trust.established(plan, replay.fingerprints, device, tensors[0].device):
        return None  # for this call only
    _remember(key, replay)
    return replay


def run(planner: Planner, tensors: Any, options: tuple[Hashable, ...] = ()) -> bool:
    """Carry out planner(plan, *tensors as views, *options). Any tensor but the first may be None.

    Returns:
        False if the caller must compute the result another way: the plan is empty, or it cannot be
        checked yet, or a kernel cannot be used, which has then been warned of.
    """
    index = tensors[0].get_device()
    parts = [planner, index, options]
    for tensor in tensors:
        parts += (None,) if tensor is None else (tensor.dtype, tensor.shape, tensor.stride())
    key = tuple(parts)
    try:
        replay = _replays.get(key)
        if replay is None and key not in _replays:
            with torch.cuda.device(index):
                replay = _prepare(key, planner, tensors, options)
        if replay is None:
            return False
        replay(tensors, index)
    except KernelError as error:
        _remember(key, None)
        kernel, cause = error.args
        cause = f"so plain torch stands in, more slowly: {cause}"
        warn_once(f"the Triton kernel {kernel}", f"cannot be used, {cause}")
        return False
    return True


def forget_plans() -> None:
    _replays.clear()
