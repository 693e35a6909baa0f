"""An activation on its own."""

from torch import Tensor
from torch.fx import Proxy

from cplx_kernels._ops.activation import definition, transforms
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.routing import register, run


def run_alone(
    z: Tensor,
    name: str,
    constants: tuple[float, ...],
    parameter: Tensor | None,
    dim: int,
    inplace: bool,
) -> Tensor:
    if isinstance(z, Proxy):  # As `traced_whole` does, at less cost to a small call.
        given = z, name, constants, parameter, dim, inplace
        return z.tracer.create_proxy("call_function", run_alone, given, {})
    if inplace and z.is_complex():
        kept = z if ACTIVATIONS[name].saves_output else z.clone()
        return z.copy_(run_alone(kept, name, constants, parameter, dim, False))
    arguments = z, None, name, constants, parameter, dim
    return (
        definition.activate_along(*arguments) if name == "identity" else run("activate", *arguments)
    )


register("activate", definition.activate_along, transforms.activate, own_axes=0)
backends.CALLBACKS.update(activate=definition.activate, activation_pull_back=transforms.pull_back)
if backends.binding is not None:
    for name, row in ACTIVATIONS.items():
        saves = "nothing" if row.pullback is None else "output" if row.saves_output else "input"
        coefficients = len(row.defaults) or row.per_feature
        backends.binding.define_activation(
            name, saves, row.real_valued, coefficients, not row.learnable, row.per_feature > 0
        )
    transforms.SMOOTH.update(filter(backends.binding.is_smooth, ACTIVATIONS))
