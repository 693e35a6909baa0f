"""Raising: passes that find complex products in Dynamo's graph, and put our ops in their place.

    spelling.py    the many spellings of an op become one ATen op
    program.py     which nodes have the same value, and what is written when
    products.py    complex products, also those written as four or three real ones
    epilogue.py    the bias and the activation that follow
    spectra.py     FFTs of which few modes are read, and inverse FFTs of few modes
    calls.py       the functions that the new nodes call

They run before autograd, which then differentiates our ops. What they cannot prove, they leave.
"""

from torch.fx import GraphModule

from cplx_kernels._graph.notes import Note
from cplx_kernels._graph.raising.products import raise_products
from cplx_kernels._graph.raising.program import Program
from cplx_kernels._graph.raising.spectra import prune_transforms
from cplx_kernels._graph.raising.spelling import is_worth_reading


def raise_to_kernels(module: GraphModule, precision: str | None = None) -> list[Note]:
    """Rewrite the module, if there is anything to gain. An error leaves its graph as it was."""
    notes = []
    for node in module.graph.nodes:
        if getattr(node.target, "__name__", None) == "tag_activation_checkpoint":
            notes += raise_to_kernels(getattr(module, node.args[0].target), precision)
    if not is_worth_reading(module.graph):
        return notes
    program = Program(module.graph)
    prune_transforms(program)
    raise_products(program, precision)
    if any(note.rewritten for note in program.notes):
        module.graph = program.finished()
    return notes + program.notes
