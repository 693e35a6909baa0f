"""What a spectral convolution asks of its input."""

from collections.abc import Sequence

from torch import Tensor

from cplx_kernels._runtime.checks import check_shapes, common_dtype


def check_input(x: Tensor, weight: Tensor, real: bool, output_size: Sequence[int] | None) -> None:
    common_dtype(input=x, weight=weight)
    if real and x.is_complex():
        raise RuntimeError("the input is complex, so the layer must be made with complex_data=True")
    axes = weight.dim() - 2
    fit = x.dim() - axes in (1, 2) and x.shape[-axes - 1] == weight.shape[0]
    needed = f"they must be ([batch,] in, grid...) and (in, out, modes...), with {axes} of each"
    check_shapes(fit and all(n > 0 for n in x.shape[-axes:]), needed, input=x, weight=weight)
    if output_size is not None and (len(output_size) != axes or any(n < 1 for n in output_size)):
        raise ValueError(f"output_size is {output_size}, but must be {axes} positive sizes")
