"""From a model to its real program: the order of the passes, and the program's two ends."""

from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.nn import Module
from torch.utils._pytree import tree_map_only

from cplx_kernels._graph.lower import NoRealForm, lower
from cplx_kernels._graph.nodes import tensors_in
from cplx_kernels._graph.real import (
    features,
    joining,
    norms,
    portable,
    products,
    reorders,
    tidy,
    tracing,
)
from cplx_kernels._graph.real.constants import Constants
from cplx_kernels._graph.real.editing import calls

aten = torch.ops.aten


def as_pairs(nested: Any) -> Any:
    """Each complex tensor with a last axis of 2."""
    return tree_map_only(
        Tensor, lambda x: torch.view_as_real(x.resolve_conj()) if x.is_complex() else x, nested
    )


def export(model: Module, inputs: Any, dynamic_shapes: Any, fft: str) -> ExportedProgram:
    traced, sizes = tracing.trace(model, inputs, dynamic_shapes, fft)
    graph = traced.graph
    _check_branches(traced.graph_module)
    constants = _open(traced)
    constants.fold()
    products.use_blocks(graph, constants)
    constants.fold()
    lower(graph, tracing.TABLE, strict=True, exact=False)
    _clean(graph, constants)
    joining.join(graph)
    _clean(graph, constants)
    norms.fold_norms(graph, constants)
    features.fold_transposes(graph, constants)
    _clean(graph, constants)
    if fixed := [name for name, size in sizes.items() if is_concrete_int(size)]:
        raise RuntimeError(
            f"{fixed[0]} cannot be dynamic, since the real form of an op depends on its size: "
            "take it out of dynamic_shapes"
        )
    return _closed(traced, constants, as_pairs(inputs))


def _clean(graph: Graph, constants: Constants) -> None:
    constants.fold()
    portable.respell(graph)
    constants.fold()
    tidy.simplify(graph, constants)
    reorders.merge(graph)
    tidy.share(graph, constants)


def _check_branches(root: GraphModule) -> None:
    """The bodies of `torch.cond` and of loops are not lowered."""
    for module in root.modules():
        for node in calls(module.graph) if module is not root else ():  # type: ignore[arg-type]
            if any(tensor.is_complex() for tensor in tensors_in(node.meta.get("val"))):
                error = NoRealForm(node)
                error.add_note("Inside torch.cond and torch.while_loop, only real ops are taken.")
                raise error


def _call(graph: Graph, op: Any, source: Node, value: Any, **options: Any) -> Node:
    node = graph.call_function(op, (source,), options)
    node.meta["val"] = value
    return node


def _open(traced: ExportedProgram) -> Constants:
    """Make the graph's inputs and outputs real, and its weights constants."""
    graph, signature = traced.graph, traced.graph_signature
    constants, stored = Constants(graph), {**traced.constants, **traced.state_dict}
    given = graph.find_nodes(op="placeholder")
    start = given[-1].next
    for node, spec in zip(given, signature.input_specs, strict=True):
        value = node.meta["val"]
        if spec.kind != InputKind.USER_INPUT:
            name = "w_" + "".join(c if c.isalnum() else "_" for c in spec.target)
            node.replace_all_uses_with(constants.add(stored[spec.target], name))
            graph.erase_node(node)
        elif isinstance(value, Tensor) and value.is_complex():
            with graph.inserting_before(start), constants.fake_mode:
                z = _call(graph, aten.view_as_complex.default, node, value)
                node.meta["val"] = value.new_empty((*value.shape, 2), dtype=value.dtype.to_real())
            node.replace_all_uses_with(z, lambda user: user is not z)  # noqa: B023
            node.meta.pop("tensor_meta", None)
    end, results = graph.output_node(), []
    for result, spec in zip(end.args[0], signature.output_specs, strict=True):
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION):
            raise RuntimeError(
                f"the model writes to {spec.target!r}, but a real program keeps no state: take "
                "it as an input, and return its next value"
            )
        value = result.meta["val"] if isinstance(result, Node) else None
        if isinstance(value, Tensor) and value.is_complex():
            with graph.inserting_before(end), constants.fake_mode:
                pairs = value.new_empty((*value.shape, 2), dtype=value.dtype.to_real())
                result = _call(graph, aten.view_as_real.default, result, pairs)
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(result)
    end.args = (tuple(results),)
    return constants


def _dense(source: Node, before: Node, constants: Constants) -> Node:
    value = source.meta["val"]
    with source.graph.inserting_before(before), constants.fake_mode:
        dense = value.new_empty(value.shape)
    with source.graph.inserting_before(before):
        return _call(
            source.graph, aten.clone.default, source, dense, memory_format=torch.contiguous_format
        )


def _closed(traced: ExportedProgram, constants: Constants, inputs: Any) -> ExportedProgram:
    """The program of the finished graph. Its outputs are dense, and alias nothing."""
    graph, signature = traced.graph, traced.graph_signature
    constants.compact()
    for node in graph.find_nodes(op="call_function", target=aten.view_as_complex.default):
        node.args = (_dense(node.args[0], node, constants),)
    end, results, outputs = graph.output_node(), [], []
    kept = [spec for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    for result, spec in zip(end.args[0], kept, strict=True):
        if isinstance(spec.arg, TensorArgument):
            result = _dense(result, end, constants)
        argument = type(spec.arg)(result.name) if isinstance(result, Node) else spec.arg
        results.append(result)
        outputs.append(OutputSpec(spec.kind, argument, None))
    end.args = (tuple(results),)
    end.meta.pop("val", None)
    weights = [node for node in graph.nodes if node in constants]
    specs = [InputSpec(InputKind.BUFFER, TensorArgument(n.name), n.name, True) for n in weights]
    specs += [spec for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    return ExportedProgram(
        root=traced.graph_module,
        graph=graph,
        graph_signature=ExportGraphSignature(specs, outputs),
        state_dict={node.name: constants[node] for node in weights},
        range_constraints=traced.range_constraints,
        module_call_graph=traced.module_call_graph[:1],
        example_inputs=(inputs, {}),
        verifiers=traced.verifiers,
    )
