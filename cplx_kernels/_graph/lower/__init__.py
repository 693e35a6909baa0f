"""Lowering: a pass that writes the complex ops of an ATen graph on real and imaginary parts.

    lower(graph, RULES)                   an op with no rule stays complex, between two views
    lower(graph, table, strict=True)      an op with no rule raises NoRealForm, with the user's line

The graph is changed in place. It must be functional, and its nodes must hold fake results in
`meta["val"]`: that of AOTAutograd, or of `torch.export.export(...).run_decompositions()`. An op
that torch defines by others, such as `linear` or `chunk`, must have been decomposed or have a rule.
Inputs and outputs keep their types, so wrap a model in `view_as_complex` and `view_as_real` to have
real ones. A complex parameter is read through `view_as_real`. The rules are formulas for values,
and are not meant to be differentiated: to train, lower the joint graph. `exact=False` saves the
multiplications by 0 and 1 that only decide the sign of a zero.

A rule is ordinary torch code without in-place ops. It gets the op's arguments, with `Parts` for
each complex tensor, and returns `Parts`, a real tensor, a list of those, or NotImplemented. To add
or replace rules, copy the table:

    table = Table(RULES)

    @table.rule(aten.mm)
    def mm(a: Parts, b: Parts) -> Parts:
        return Parts(a.re @ b.re - a.im @ b.im, a.re @ b.im + a.im @ b.re)

    table.keep(aten._fft_c2c)             stays a call between two views, even if strict

Later rules get the very object that a rule returns, so a subclass of `Parts` can carry more. The
table has no matrix products, convolutions or FFTs, since compiled code is best off calling them.
"""

from cplx_kernels._graph.lower import arithmetic, elementary, structure  # noqa: F401
from cplx_kernels._graph.lower.parts import Parts
from cplx_kernels._graph.lower.rewrite import NoRealForm, lower
from cplx_kernels._graph.lower.table import RULES, Table

__all__ = ["RULES", "NoRealForm", "Parts", "Table", "lower"]
