"""Activations that pass or damp z according to its phase."""

from cplx_kernels._ops.activation.fusion import Activation

__all__ = ["Cardioid", "ZReLU"]


class ZReLU(Activation):
    """z where both of its parts are positive, else 0, elementwise.

    The input has any shape, and the output has the same. Its name as an `activation` is "zrelu".

    Examples:
        >>> ck.nn.ZReLU()(torch.tensor([1 + 2j, 1 - 2j]))
        tensor([1.+2.j, 0.+0.j])
    """

    name = "zrelu"


class Cardioid(Activation):
    """z (1 + cos arg z) / 2, elementwise. On the real axis it is ReLU.

    The input has any shape, and the output has the same. Its name as an `activation` is "cardioid".

    Examples:
        >>> ck.nn.Cardioid()(torch.tensor([3 + 4j]))
        tensor([2.4000+3.2000j])
    """

    name = "cardioid"
