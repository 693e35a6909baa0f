"""A product's operands and outputs, in the order in which the kernels take them."""

from typing import NamedTuple

from torch import Tensor

from cplx_kernels.gpu.tiles import Form


def group_strides(tensor: Tensor | None, rank: int) -> tuple[int, ...]:
    """Strides with the group axis first; a missing axis or tensor has stride 0."""
    strides = () if tensor is None else tensor.stride()
    return (0,) * (rank - len(strides)) + strides


def two_constants(constants: list[float]) -> tuple[float, ...]:
    return (*constants, 0.0, 0.0)[:2]


def _cut(tensor: Tensor, groups: slice, *rest: slice) -> Tensor:
    return tensor[groups, *rest] if tensor.dim() > len(rest) else tensor[rest]


class Operand(NamedTuple):
    """A matrix (rows, K), or a group of them."""

    values: Tensor
    #: -1 for a conjugated operand, else 1.
    sign: float

    def layout(self) -> tuple[tuple[int, ...], bool]:
        """The three strides, and whether neighbours in memory run along the rows."""
        strides = group_strides(self.values, 3)
        return strides, 0 < strides[1] < strides[2]

    def cut(self, groups: slice, rows: slice, terms: slice) -> "Operand":
        return Operand(_cut(self.values, groups, rows, terms), self.sign)


class Output(NamedTuple):
    """Where a product goes, and what happens to it on the way."""

    y: Tensor
    z: Tensor | None = None
    bias: Tensor | None = None
    parameter: Tensor | None = None
    activation: str = "identity"
    constants: tuple[float, ...] = (0.0, 0.0)

    def pointers(self) -> tuple[Tensor | None, ...]:
        return self[:4]

    def scalars(self) -> tuple[float, ...]:
        return (
            *group_strides(self.y, 3)[:2],
            *group_strides(self.bias, 2),
            *group_strides(self.parameter, 2),
            *self.constants,
        )

    def cut(self, groups: slice, rows: slice, columns: slice) -> "Output":
        return self._replace(
            y=_cut(self.y, groups, rows, columns),
            z=None if self.z is None else _cut(self.z, groups, rows, columns),
            bias=None if self.bias is None else _cut(self.bias, groups, columns),
            parameter=None if self.parameter is None else _cut(self.parameter, groups, columns),
        )


def sizes(x: Operand, w: Operand) -> tuple[int, int, int, int]:
    """Groups, M, N and K."""
    *groups, m, k = x.values.shape
    return groups[0] if groups else 1, m, w.values.shape[-2], k


def form_of(x: Operand, w: Operand, out: Output) -> Form:
    """The smallest real product that gives what is asked for."""
    complex_x, complex_w = x.values.is_complex(), w.values.is_complex()
    depth = 2 if complex_x and complex_w else 1
    if out.activation == "real" and out.z is None:
        return Form(1, 1, depth)
    return Form(1, 2, depth) if complex_w else Form(2, 1, depth)
