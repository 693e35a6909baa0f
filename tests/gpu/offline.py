"""What test_compiled.py runs in a process of its own, where the interpreter is off."""

import contextlib
import ctypes
import functools
import re
import warnings

import torch

import cplx_kernels as ck
from bench import gpu_host
from cplx_kernels._runtime import trust
from cplx_kernels.gpu import devices, replay
from cplx_kernels.gpu.plan import make_plan
from cplx_kernels.gpu.scan import plan_recurrence
from cplx_kernels.gpu.views import Blocks, View, describe
from scripts.gpu import norms
from scripts.gpu import report as inspection
from scripts.gpu.plans import chip_of, layer, per_mode

OBSERVER = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
)
_stack = contextlib.ExitStack()


def report(capability):
    """Every chip gets each route that it takes. Kernels with no tensor cores in them, and further
    kinds of operand, are alike on all. The small tiles of sm_80 are those of sm_86."""
    work = [
        layer(capability, 65536, 181, 181, activation="gabor", parts="y"),
        layer(capability, 1024, 1024, 1024, parts="y"),
    ]
    if capability != 80:
        work.append(layer(capability, 128, 207, 207, parts="y"))
        work.append(layer(capability, 16384, 64, 64, parts="dw"))
        work.append(layer(capability, 4096, 4096, 4096, "medium", parts="y"))
    if capability == 90:
        work.append(layer(90, 16384, 64, 64, activation="tanh", parts="y"))
        work.append(layer(90, 128, 784, 32, real_input=True, parts="y dz"))
        work.append(layer(90, 8192, 784, 512, real_input=True, parts="dw"))
        work.append(layer(90, 4096, 4096, 4096, "high", "modrelu", parts="y alone"))
        work.append(per_mode(90, 64))
    return [(row.kernel, row.variant, row.faults) for row in inspection.rows(capability, work)]


def norm_report(capability):
    inputs = ((64, 16, 32, 32), False, 0), ((4096, 768), False, 1)
    work = [norms.norm(capability, *each, "relu") for each in inputs]
    return [(row.kernel, row.faults) for row in inspection.rows(capability, work)]


def recurrence_report(capability):
    work = []
    for channels in 1, 256:
        x = torch.empty(8, 1024, channels, dtype=torch.complex64, device="meta")
        views = describe((x, x, x[:, :1], x))
        work.append({"h": make_plan(plan_recurrence, chip_of(capability), *views, False)})
    return [(row.kernel, row.faults) for row in inspection.rows(capability, work)]


@functools.cache
def _driver():
    return _stack.enter_context(gpu_host.stand_in_driver())


@contextlib.contextmanager
def _observed(function):
    callback, slot = OBSERVER(function), ctypes.c_void_p.in_dll(_driver(), "observer")
    slot.value = ctypes.cast(callback, ctypes.c_void_p).value
    try:
        yield
    finally:
        slot.value = None


def _parameter_sizes(launch):
    """In bytes, as the compiled kernel declares them."""
    ptx = devices.compile_launch(launch).asm["ptx"]
    declared = re.findall(r"^\s*\.param .*?\.[a-z](\d+) .*_param_\d+(?:\[(\d+)\])?", ptx, re.M)
    return [int(bits) // 8 * int(count or 1) for bits, count in declared]


def _sent(launches, action):
    """Grid, block, shared memory and stream; function; and the bytes of each parameter."""
    sizes, seen = iter([_parameter_sizes(launch) for launch in launches]), []

    def observe(config, function, parameters):
        values = [ctypes.string_at(parameters[i], size) for i, size in enumerate(next(sizes))]
        seen.append(
            (ctypes.string_at(config, 28), ctypes.string_at(config + 32, 8), function, values)
        )
        return 0

    with _observed(observe):
        action()
    return seen


def replayed_and_plain(m, k, n):
    """What the driver gets from a kept plan on new tensors, and from Triton's own launcher."""
    _driver()
    device = devices.device_at(-1)

    def operands():
        shapes = [(m, k), (n, k), (n,), None, (m, n), None]
        return [s and torch.empty(s, dtype=torch.complex64) for s in shapes]

    def product(tensors):
        assert ck.gpu.product(*tensors, "relu", [], "highest", False, True)

    replay.forget_plans()
    first, tensors, workspaces = operands(), operands(), []
    tensors[0] = torch.empty(m * k + 1, dtype=torch.complex64)[1:].view(m, k)  # less aligned
    product(first)
    (kept,) = replay._replays.values()
    device.address = lambda t: (t.dtype == torch.uint8 and workspaces.append(t)) or t.data_ptr()
    replayed = _sent(kept.plan.launches, lambda: product(tensors))
    del device.address
    tensors += workspaces[:1]

    def argument(value):
        if isinstance(value, Blocks):
            return devices.TensorDescriptor.from_tensor(argument(value.view), list(value.shape))
        if isinstance(value, View):
            return devices._Place(tensors[value.slot], value.offset).seen_as(value)
        return value

    def plain():
        for kernel, programs, arguments, options in kept.plan.launches:
            kernel.source[(programs,)](**{a: argument(v) for a, v in arguments.items()}, **options)

    return replayed, _sent(kept.plan.launches, plain)


def with_failure(stage):
    """Warnings, and the error of two products whose kernel does not "compile" or "launch"."""
    _driver()
    replay.forget_plans()
    trust.lost.clear()
    device, compile_launch, attempts = devices.device_at(-1), devices.compile_launch, []

    def broken(launch):
        attempts.append(launch)
        raise RuntimeError("ptxas does not know this card")

    devices.compile_launch = broken if stage == "compile" else compile_launch
    w, errors = torch.randn(207, 207, dtype=torch.complex64), []
    with warnings.catch_warnings(record=True) as caught, _observed(lambda *_: 1):
        warnings.simplefilter("always")
        for x in (w[:128], w[:127], w[:128]):
            errors.append((ck.linear(x, w) - x @ w.mT).abs().max().item())
    devices.compile_launch = compile_launch
    device._failures.clear()
    return [str(warning.message) for warning in caught], max(errors), len(attempts)
