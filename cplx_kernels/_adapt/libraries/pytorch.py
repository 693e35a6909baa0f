"""Torch's own layers."""

from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.stages.chains import Chain
from cplx_kernels._adapt.stages.products import CONVOLUTIONS, torch_layer

LIBRARY = Library(
    "torch",
    "torch.nn.modules.",
    {
        "container.Sequential": lambda m: Chain(list(m._modules.values())),
        "linear.Linear": torch_layer,
        **{f"conv.{cls.__name__}": torch_layer for cls in CONVOLUTIONS},
    },
    complex_under=None,
)
