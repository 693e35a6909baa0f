"""`compile`."""

import types
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.nn import Module

from cplx_kernels._adapt.accelerate import COMPILED_BY_US, undo_compile
from cplx_kernels._adapt.evidence import check_model
from cplx_kernels._adapt.survey import survey
from cplx_kernels._adapt.swap import install
from cplx_kernels._runtime.checks import check_precision

_Model = TypeVar("_Model", bound=Module)


def _entry(model: Module) -> Callable[..., Any]:
    """What to hand to `torch.compile`."""
    if not str(type(model).forward.__module__).startswith("torch."):
        return model._call_impl

    # Dynamo starts no graph in torch's own modules, so it would take a `Sequential` layer by layer.
    def call(*args: Any, **kwargs: Any) -> Any:
        return model._call_impl(*args, **kwargs)

    # It counts compilations, and remembers sizes, by a function's code. Each model gets its own.
    code = call.__code__.replace(co_name=f"call_{id(model)}")
    return types.FunctionType(code, call.__globals__, closure=call.__closure__)


def compile_in_place(model: Module, **options: Any) -> None:
    """A module with no `forward`, such as a `ModuleDict`, is used by way of its children."""
    if type(model).forward is Module.forward and "forward" not in vars(model):
        for child in model.children():
            compile_in_place(child, **options)
        return
    compiled = torch.compile(_entry(model), **options)
    if hasattr(compiled, "_torchdynamo_orig_callable"):  # Not if compiling is switched off.
        setattr(compiled, COMPILED_BY_US, True)
        model._compiled_call_impl = compiled


def compile(model: _Model, *, precision: str | None = None, **options: Any) -> _Model:
    """Speed up any complex model from now on, whatever its layers are called, and return it.

    It applies `accelerate`, and then `torch.compile` with our back end, in place. That finds
    complex products in the traced graph, however they are written, and puts them on our kernels.
    It writes the other complex arithmetic on real and imaginary parts, which Inductor then fuses.
    The work is done on the first call. Parameters, `state_dict` keys and optimizers stay as they
    are.

    `speed_report` says what it gains, and `restore` undoes it. As with `torch.nn.Module.compile`, a
    copy of the model or a loaded one has to be compiled again. For a function, use
    `torch.compile(function, backend="cplx_kernels")`.

    Args:
        model: call it as `model(x)`. A direct call of its `forward` is not compiled.
        precision: of the products and convolutions; see `ck.linear`.
        options: those of `torch.compile`, such as `dynamic`, `fullgraph` and `mode`.

    Examples:
        >>> model = torch.nn.Sequential(torch.nn.Linear(4, 2, dtype=torch.cfloat), torch.nn.Tanh())
        >>> ck.compile(model, dynamic=False) is model
        True
    """
    from cplx_kernels._graph.backend import backend, settings  # It imports Inductor, which is slow.

    check_model(model)
    check_precision(precision)
    if "backend" in options:
        raise TypeError("ck.compile has its own back end; for another, use torch.compile")
    if isinstance(model, torch._dynamo.OptimizedModule):
        raise TypeError("this is what torch.compile returned; pass the model itself instead")
    given = settings(options.pop("mode", None), options.pop("options", None) or {})
    options |= {"backend": backend, "options": given | {"precision": precision}}
    torch.compile(_entry(model), **options)  # A bad option is refused before the model is changed.
    undo_compile(model)
    install(model, survey(model), precision)
    compile_in_place(model, **options)
    return model
