"""A described product, and the arguments by which the kernels know it."""

from typing import Any, NamedTuple, Self

from cplx_kernels.gpu.kernels.formulas import formula
from cplx_kernels.gpu.views import View, strided

ALL = slice(None)


def coefficients(parameter: View | None, constants: tuple[float, ...]) -> dict[str, Any]:
    """The arguments that give an activation its coefficients."""
    c0, c1, *_ = *constants, 0.0, 0.0
    return {**strided("parameter", parameter, "group column"), "c0": c0, "c1": c1}


def _part(view: View | None, *index: slice) -> View | None:
    return view and view.with_rank(len(index))[index]


class Form(NamedTuple):
    """How many real rows, columns and terms stand for one complex row, column and term."""

    x_rows: int
    w_rows: int
    depth: int


class Operand(NamedTuple):
    """A group of matrices: (groups, rows, K)."""

    values: View
    conjugate: bool = False

    @property
    def transposed(self) -> bool:
        """Whether neighbours in memory run along the rows."""
        _, row, term = self.values.strides
        return 0 < row < term

    def arguments(self, name: str) -> dict[str, Any]:
        return {
            **strided(name, self.values, "group row term"),
            f"{name}_sign": -1.0 if self.conjugate else 1.0,
            f"{name.upper()}_TRANSPOSED": self.transposed,
        }


class Output(NamedTuple):
    """Where a product goes, and what happens to it on the way. y and z are (groups, M, N)."""

    y: View
    z: View | None = None
    bias: View | None = None
    parameter: View | None = None
    activation: str = "identity"
    constants: tuple[float, ...] = ()

    def arguments(self) -> dict[str, Any]:
        group, row, _ = self.y.strides
        return {
            "y": self.y,
            "y_group": group,
            "y_row": row,
            "z": self.z,
            **strided("bias", self.bias, "group column"),
            **coefficients(self.parameter, self.constants),
            "ACTIVATION": formula(self.activation),
        }

    def cut(self, groups: slice, rows: slice, columns: slice) -> Self:
        return self._replace(
            y=self.y[groups, rows, columns],
            z=_part(self.z, groups, rows, columns),
            bias=_part(self.bias, groups, columns),
            parameter=_part(self.parameter, groups, columns),
        )


class Product(NamedTuple):
    x: Operand
    w: Operand
    out: Output

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """Groups, M, N and K."""
        groups, m, k = self.x.values.shape
        return groups, m, self.w.values.shape[1], k

    @property
    def is_weight_gradient(self) -> bool:
        """Or laid out like one, with K as the slowest axis of both operands."""
        return self.x.transposed and self.w.transposed

    @property
    def both_complex(self) -> bool:
        return self.x.values.dtype.is_complex and self.w.values.dtype.is_complex

    @property
    def form(self) -> Form:
        """The smallest real product that gives what is asked for."""
        x_parts, w_parts = (1 + side.values.dtype.is_complex for side in (self.x, self.w))
        both = self.both_complex
        if self.out.activation == "real" and not self.out.z:
            return Form(1, 1, 1 + both)
        # A weight gradient's w is as long as the batch, so it is not expanded to blocks: the four
        # products of parts are summed apart, and combined at the end.
        return Form(1, 2, 2) if both and not self.is_weight_gradient else Form(x_parts, w_parts, 1)

    def cut(
        self, groups: slice = ALL, rows: slice = ALL, columns: slice = ALL, terms: slice = ALL
    ) -> "Product":
        return Product(
            self.x._replace(values=self.x.values[groups, rows, terms]),
            self.w._replace(values=self.w.values[groups, columns, terms]),
            self.out.cut(groups, rows, columns),
        )


def described_product(
    x: View,
    w: View,
    bias: View | None,
    parameter: View | None,
    y: View,
    z: View | None,
    activation: str,
    constants: tuple[float, ...],
    conj_x: bool,
    conj_w: bool,
) -> Product:
    out = Output(y.with_rank(3), z and z.with_rank(3), bias, parameter, activation, constants)
    return Product(Operand(x.with_rank(3), conj_x), Operand(w.with_rank(3), conj_w), out)
