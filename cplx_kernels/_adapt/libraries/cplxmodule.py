"""cplxmodule. It passes its own pair type between layers, so it has no adapters."""

from cplx_kernels._adapt.libraries.library import Layout, Library

_LINEAR = Layout(
    "nn.modules.linear.CplxLinear",
    ("weight.real", "weight.imag"),
    ("bias.real", "bias.imag"),
    refusal="cplxmodule passes its own pair type between layers: convert its checkpoint",
)
LIBRARY = Library("cplxmodule", "cplxmodule.", {}, (_LINEAR,))
