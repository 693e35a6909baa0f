"""Computes at export all that depends only on the weights."""

from typing import Any

import torch
from torch import Tensor
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node, map_arg

from cplx_kernels._graph.real.editing import Editor, calls

aten = torch.ops.aten
#: A constant's strides need not be those that the graph was traced with.
_FOR_ANY_STRIDES: dict[Any, Any] = {
    aten.view.default: torch.reshape,
    aten._unsafe_view.default: torch.reshape,
    aten.view_as_complex.default: lambda x: torch.complex(x[..., 0], x[..., 1]),
}
#: In elements. A larger constant is not stored along axes where it only repeats itself.
_SMALL = 4096


class Constants(dict[Node, Tensor]):
    """The placeholders of a graph whose values are known."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.fake_mode: Any = detect_fake_mode([node.meta.get("val") for node in graph.nodes])

    def add(self, value: Tensor, name: str) -> Node:
        with self.graph.inserting_before():
            node = self.graph.placeholder(name)
        node.target = node.name
        self[node] = value.detach().resolve_conj().resolve_neg()
        with self.fake_mode:
            node.meta["val"] = torch.empty(value.shape, dtype=value.dtype, device=value.device)
        return node

    def fold(self) -> None:
        """Replace the nodes that read only constants. Each is named after its first weight."""
        self.graph.eliminate_dead_code()
        known: dict[Node, Any] = dict(self)
        names = {node: node.name.rstrip("_0123456789") for node in self}
        for node in calls(self.graph):
            random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            if random or isinstance(node.target, torch._ops.HigherOrderOperator):
                continue
            if all(each in known for each in node.all_input_nodes):
                args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
                function: Any = _FOR_ANY_STRIDES.get(node.target, node.target)
                result = function(*args, **kwargs)
                known[node] = result.resolve_neg() if isinstance(result, Tensor) else result
                sources = [names[each] for each in node.all_input_nodes]
                names[node] = next((name for name in sources if name != "constant"), "constant")
        for node in reversed(list(known)):
            if node.users and node not in self:
                value = known[node]
                new = self.add(value, names[node]) if isinstance(value, Tensor) else value
                for user in list(node.users):
                    user.args, user.kwargs = map_arg(
                        (user.args, user.kwargs),
                        lambda n: new if n is node else n,  # noqa: B023
                    )
            if not node.users:
                self.graph.erase_node(node)
                self.pop(node, None)

    def compact(self) -> None:
        """Give each constant memory of its own, and no more than it needs."""
        self.fold()
        editor = Editor(self.graph)
        first = next(node for node in self.graph.nodes if node.op != "placeholder")
        for node, value in list(self.items()):
            short = value
            for dim in range(value.dim() if value.numel() > _SMALL else 0):
                if (short == short.narrow(dim, 0, 1)).all():
                    short = short.narrow(dim, 0, 1)
            self[node] = short.clone(memory_format=torch.contiguous_format)
            if short.shape != value.shape:
                stored = self.add(self.pop(node), node.name)
                with editor.before(first):
                    whole = editor.node(editor.value(stored).expand(value.shape))
                node.replace_all_uses_with(whole)
                self.graph.erase_node(node)
