"""Models for `to_real`, and the ways to run its programs."""

import onnxruntime
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from cplx_kernels._graph.nodes import tensors_in
from cplx_kernels._graph.real.program import as_pairs
from tests.adapt.compare import shaken


class Call(nn.Module):
    """`function(*modules, *inputs)` as a model, in evaluation mode."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(modules)
        self.eval()

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def trained(model, *inputs):
    """With weights and running statistics that hide no fault."""
    with torch.no_grad():
        shaken(model).train()(*inputs)
    return model.eval()


def in_onnxruntime(program):
    """The program as a function of nested real tensors, and the types of its ONNX nodes."""
    model = torch.onnx.export(program, verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(*inputs):
        tensors = [x.numpy() for x in tree_leaves(inputs) if isinstance(x, torch.Tensor)]
        feed = {given.name: x for given, x in zip(session.get_inputs(), tensors, strict=True)}
        return [torch.from_numpy(y) for y in session.run(None, feed)]

    return run, [node.op_type for node in model.graph.node]


@torch.no_grad()
def assert_agrees(run, model, *inputs, tolerance=2e-5):
    """Each element, to a share of its output's largest."""
    found = _tensors(run(*as_pairs(inputs)))
    wanted = _tensors(as_pairs(model(*inputs)))
    for index, (ours, right) in enumerate(zip(found, wanted, strict=True)):
        limit = tolerance * right.abs().max().item()
        torch.testing.assert_close(
            ours, right, rtol=0, atol=limit, msg=lambda text, i=index: f"output {i}: {text}"
        )


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if leaf is not None]


def ops_of(program):
    targets = (node.target for node in program.graph.nodes)
    return [op.overloadpacket.__name__ for op in targets if hasattr(op, "overloadpacket")]


def complex_nodes(graph):
    return [n for n in graph.nodes if any(t.is_complex() for t in tensors_in(n.meta.get("val")))]
