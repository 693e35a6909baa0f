"""Bring Triton's interpreter closer to a GPU, so that tests in it mean more.

Patched, it rounds as tensor cores do, handles bfloat16, and refuses to touch memory outside the
kernel's arguments. It also runs under numpy 2.5 in Triton 3.6, and several times faster.
"""

import functools

import numpy as np
import torch


@functools.cache
def patch_interpreter():
    """Call after setting TRITON_INTERPRET=1."""
    from triton.runtime import interpreter

    _patch_arithmetic(interpreter)
    _patch_memory(interpreter)
    _patch_calls(interpreter)


def _toward_zero(exact):
    nearest = exact.astype(np.float32)
    overshot = (np.abs(nearest) > np.abs(exact)) & np.isfinite(nearest)
    return (nearest.view(np.int32) - overshot).view(np.float32)


def _patch_arithmetic(interpreter):
    tl, builder, handle = interpreter.tl, interpreter.InterpreterBuilder, interpreter.TensorHandle
    plain_dot, plain_cast = builder.create_dot, builder.cast_impl

    def operand(piece):
        data = piece.data
        if piece.dtype == tl.bfloat16:
            data = (data.astype(np.uint32) << 16).view(np.float32)
        elif piece.dtype == tl.float32:
            data = (data.view(np.int32) & -0x2000).view(np.float32)  # TF32, truncated
        return data.astype(np.float64)

    def dot(self, a, b, total, precision, imprecise):
        if a.dtype == tl.float32 and precision == interpreter._ir.INPUT_PRECISION.IEEE:
            return plain_dot(self, a, b, total, precision, imprecise)
        # One instruction takes 32 bytes of a row, and rounds its sum toward zero.
        step = 32 // a.data.itemsize
        left, right, sums = operand(a), operand(b), total.data
        for k in range(0, left.shape[-1], step):
            sums = _toward_zero(sums + left[..., k : k + step] @ right[..., k : k + step, :])
        return handle(sums, tl.float32)

    def cast(self, source, target):
        if source.dtype.scalar == tl.float32 and target.scalar == tl.bfloat16:
            rounded = torch.tensor(source.data).bfloat16()
            return handle(rounded.view(torch.uint16).numpy(), tl.bfloat16)
        return plain_cast(self, source, target)

    builder.create_dot, builder.cast_impl = dot, cast


def _patch_memory(interpreter):
    builder, executor = interpreter.InterpreterBuilder, interpreter.GridExecutor
    plain_load, plain_store = builder.create_masked_load, builder.create_masked_store
    plain_run = executor.__call__
    extents = []

    def run(self, *arguments, **keywords):
        extents.clear()
        for argument in (*arguments, *keywords.values()):
            tensor = getattr(argument, "base", argument)
            if isinstance(tensor, torch.Tensor) and tensor.numel():
                axes = zip(tensor.shape, tensor.stride(), strict=True)
                elements = 1 + sum((size - 1) * stride for size, stride in axes)
                extents.append((tensor.data_ptr(), tensor.data_ptr() + elements * tensor.itemsize))
        with np.errstate(all="ignore"):
            return plain_run(self, *arguments, **keywords)

    def check(pointers, mask):
        touched = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if touched.size:
            low, high = int(touched.min()), int(touched.max())
            if not any(first <= low and high < end for first, end in extents):
                raise IndexError("the kernel reached outside its arguments")

    def load(self, pointers, mask, *rest, **hints):
        check(pointers, mask)
        return plain_load(self, pointers, mask, *rest, **hints)

    def store(self, pointers, values, mask, *rest):
        check(pointers, mask)
        return plain_store(self, pointers, values, mask, *rest)

    executor.__call__, builder.create_masked_load, builder.create_masked_store = run, load, store


def _patch_calls(interpreter):
    patch_tensor, patch_language = interpreter._patch_lang_tensor, interpreter._patch_lang

    def patch_tensor_with_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    def patch_both_modules(function):
        return patch_language(stand_in)

    # The interpreter replaces the language's builtins anew at each call of a helper, which is most
    # of its time. Once a launch is enough, if that covers both modules that helpers use.
    stand_in = eval("lambda: None", {"tl": interpreter.tl, "core": interpreter.tl.core})
    interpreter._patch_lang_tensor = patch_tensor_with_index
    interpreter._patch_lang = patch_both_modules
    interpreter.InterpretedFunction.__call__ = lambda self, *a, **k: self.rewrite()(*a, **k)
    # Checks for integer overflow that only a debug build would assert.
    options = interpreter.InterpreterOptions(sanitize_overflow=False)
    interpreter.interpreter_builder.options = options
