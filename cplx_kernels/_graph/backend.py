"""The `torch.compile` back end: raise, then run Inductor with the lowering among its passes.

This module imports Dynamo and Inductor, so the package does not import it at its start.
"""

import functools
import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis, SkipFrame
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.fx import Graph, GraphModule
from torch.fx.experimental.symbolic_shapes import free_symbols

from cplx_kernels._graph import loops, notes
from cplx_kernels._graph.lower import RULES, lower
from cplx_kernels._graph.nodes import tensors_in, users_line
from cplx_kernels._graph.notes import Note
from cplx_kernels._graph.raising import calls, raise_to_kernels
from cplx_kernels._graph.raising.spelling import VALUE, name_of
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import check_precision

aten = torch.ops.aten


@functools.cache
def _digest() -> str:
    """The compile cache knows nothing of our passes, nor of the code that raised graphs call."""
    package = Path(__file__).parents[1]
    files = sorted(path for name in ("_graph", "_ops") for path in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """Inductor's, but for complex ops that have a real form of ours."""

    def unless_complex(decomposition: Callable[..., Any]) -> Callable[..., Any]:
        def decompose(*args: Any, **kwargs: Any) -> Any:
            if any(tensor.is_complex() for tensor in tensors_in(args)):
                return NotImplemented
            return decomposition(*args, **kwargs)

        return decompose

    table = select_decomp_table()
    table = {op: unless_complex(f) if RULES.find(op) else f for op, f in table.items()}
    searches = aten.argmin.default, aten.argmax.default, aten.min.dim, aten.max.dim
    return table | {op: functools.partial(_widened, op, table.get(op)) for op in searches}


def _widened(op: Any, otherwise: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Inductor's vector code gives wrong indices of the least or largest byte (torch 2.14)."""
    if x.dtype not in (torch.int8, torch.uint8):
        return otherwise(x, *args, **kwargs) if otherwise else NotImplemented
    found = op(x.int(), *args, **kwargs)
    return found if isinstance(found, torch.Tensor) else (found[0].to(x.dtype), found[1])


class _Lowering(CustomGraphPass):
    """It sees forward and backward as one graph, so gradients come from torch's own formulas."""

    def __init__(self, earlier: Any) -> None:
        self.earlier = (
            list(earlier) if isinstance(earlier, list | tuple) else [earlier] * bool(earlier)
        )

    def __call__(self, graph: Graph) -> None:
        for earlier in self.earlier:
            earlier(graph)
        loops.save_elementary_functions(graph)
        done, left = lower(graph, RULES, decompositions=select_decomp_table())
        loops.mend(graph)
        if done:
            notes.add(Note(True, f"{len(done)} complex ops, written on their parts to be fused"))
        for node in left:
            name = str(node.target).removeprefix("aten.").rpartition(".")[0]
            if not name.startswith(("cplx_kernels", "_fft")):
                notes.add(Note(False, f"complex {name}: it runs in torch", users_line(node)))

    def uuid(self) -> Any:
        theirs = [
            each.uuid() if isinstance(each, CustomGraphPass) else None for each in self.earlier
        ]
        return None if None in theirs else (_digest(), backends.BUILD, *theirs)


def settings(mode: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Inductor's settings, as `torch.compile` reads its arguments for that back end."""
    given = list_mode_options(mode) if mode else {}
    given = given | {name.replace("-", "_"): option for name, option in options.items()}
    if unknown := sorted(given.keys() - config.get_config_copy().keys()):
        raise ValueError(f"unknown option {unknown[0]!r}; see torch._inductor.list_options()")
    return given


def _with_our_passes(settings: dict[str, Any]) -> dict[str, Any]:
    hook, marked = "joint_custom_post_pass", "unsafe_marked_cacheable_functions"
    settings[hook] = _Lowering(settings.get(hook, config.joint_custom_post_pass))
    state = f"{_digest()} {backends.BUILD} {backends.binding is None}"
    ours = {f"{calls.__name__}.{name}": state for name in vars(calls)}
    settings[marked] = settings.get(marked, config.unsafe_marked_cacheable_functions) | ours
    return settings


_WITHOUT_INDUCTOR = "Inductor failed, so the rewritten graph runs without it"
_warned: set[str] = set()


def _warn_once(what: str, error: Exception) -> None:
    cause = notes.summary(error)
    notes.add(Note(False, f"{what} ({cause})"))
    if what not in _warned:
        _warned.add(what)
        warnings.warn(f"cplx_kernels: {what} ({cause})", stacklevel=2)


def _copy(module: GraphModule) -> GraphModule:
    """Inductor rewrites the graph that it is given."""
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    return GraphModule(module, graph)


def _gains_by_channels_last(graph: Graph) -> bool:
    """Only 2-d convolutions do, and with dynamic shapes Inductor can fail on it (torch 2.14).

    Beside any other convolution it would still put the second axis of any four last.
    """
    names = "conv2d", "conv_transpose2d", "convolution"
    results = [node.meta.get(VALUE) for node in graph.nodes if name_of(node) in names]
    return bool(results) and not free_symbols(tensors_in(results))


def _keeps_history(graph: Graph) -> bool:
    """Whether a buffer gets a gradient's path, which would tie each compiled step to the last."""
    return any(
        "_buffers_" in node.name and tensor.requires_grad and not tensor.is_leaf
        for node in graph.find_nodes(op="placeholder")
        for tensor in tensors_in(node.meta.get(VALUE))
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """Inductor takes our ops' complex operands for work that it will do slowly, and says so."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Torchinductor does not support code generation for com")
        yield


@_quietly()
def _compile_part(module: GraphModule, example_inputs: Sequence[Any], **options: Any) -> Any:
    """Backward is compiled on its first call, when only its own graph is left to fall back on."""
    if not options.get("is_backward"):
        return compile_fx_inner(module, example_inputs, **options)
    plain = _copy(module)
    try:
        return compile_fx_inner(module, example_inputs, **options)
    except Exception as error:
        _warn_once(_WITHOUT_INDUCTOR, error)
    view_to_reshape(plain)  # The compiled forward may have chosen other layouts.
    plain.recompile()
    return make_boxed_func(plain.forward)


@_quietly()
def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """`torch.compile(backend="cplx_kernels")`. The options are Inductor's, and `precision`."""
    options = dict(options or {})
    precision = options.pop("precision", None)
    check_precision(precision)
    patches = _with_our_passes(settings(mode, options))
    try:
        notes.add(*raise_to_kernels(module, precision))
    except Exception as error:
        _warn_once("a graph's products stay as they were written, since reading it failed", error)
    if not _gains_by_channels_last(module.graph):
        patches.setdefault("layout_optimization", False)
    if _keeps_history(module.graph):
        notes.add(Note(False, "a buffer is updated with gradients on, so Inductor stays off"))
        return module.forward
    plain = _copy(module)
    try:
        return compile_fx(module, example_inputs, _compile_part, patches, _decompositions())  # type: ignore[return-value]
    except (RestartAnalysis, SkipFrame):
        raise
    except Exception as error:
        _warn_once(_WITHOUT_INDUCTOR, error)
    return plain.forward
