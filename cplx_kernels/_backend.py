"""Which back end a call takes."""

from typing import Any

from torch import Tensor


def ops_for(x: Tensor, weight: Tensor, bias: Tensor | None, parameter: Tensor | None) -> Any:
    """The namespace of ops that takes these arguments, or None for the reference path."""
    return None


def backend_for(tensor: Tensor) -> str:
    """Name the back end that computes products of this tensor."""
    return "reference"
