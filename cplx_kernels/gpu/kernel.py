"""The decorator of a Triton kernel that plans can launch."""

import inspect
from collections.abc import Callable

import triton
import triton.language as tl


class Kernel:
    """A Triton kernel whose scalars are annotated with their types, such as `tl.int64`.

    Nothing is compiled in from a scalar's value or a user tensor's address, so a new batch size
    or offset never compiles anything, and a kernel can be compiled before there are any tensors.

    A complex64 tensor is seen by the kernel as int64: one element, one 8-byte access.
    Constants have names in capitals. Arguments named `packed*` lie in the workspace, and are
    compiled as 16-byte aligned.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters
        self.name, self.names = function.__name__, tuple(parameters)
        generic = [
            name
            for name, parameter in parameters.items()
            if parameter.annotation is not tl.constexpr and not name.startswith("packed")
        ]
        self.source = triton.jit(function, do_not_specialize=generic)
