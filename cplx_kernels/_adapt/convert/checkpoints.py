"""Rewriting a peer's checkpoint for `ck.nn.Linear` layers."""

import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from cplx_kernels._adapt.libraries.library import Layout
from cplx_kernels._adapt.table import LIBRARIES


def _layers(state: Mapping[str, Any], layout: Layout) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """The prefix and tensors of each linear layer, whole or not, that is stored in this layout."""
    names = layout.weight + layout.bias
    prefixes = {
        key.removesuffix(name): None
        for key in state
        for name in names
        if f".{key}".endswith(f".{name}")
    }
    for prefix in prefixes:
        tensors = {n: t for n in names if isinstance(t := state.get(prefix + n), Tensor)}
        weights = [tensors[name] for name in layout.weight if name in tensors]
        # Convolutions, norms and real layers can have the same keys.
        if any(w.dim() == 2 and w.is_complex() == (len(layout.weight) == 1) for w in weights):
            yield prefix, tensors


def convert_state_dict(state: Mapping[str, Any], *, source: str) -> dict[str, Any]:
    """Rewrite another library's checkpoint so that it loads into `ck.nn.Linear` layers.

    Args:
        state: that library's `state_dict`. It is not changed.
        source: "complexPyTorch", "cplxmodule", "complextorch" or "torchcomplex". The keys alone do
            not tell which it is.

    Returns:
        A new `state_dict`, in which each linear layer has a complex `weight` of (out, in) and a
        `bias` of (out,). Other entries are kept as they are, and named in a warning.

    Examples:
        >>> state = {"fc.weight.real": torch.ones(1, 1), "fc.weight.imag": torch.ones(1, 1)}
        >>> dict(ck.convert_state_dict(state, source="cplxmodule"))
        {'fc.weight': tensor([[1.+1.j]])}
    """
    layouts = [layout for x in LIBRARIES if x.name == source for layout in x.layouts]
    if not layouts:
        sources = ", ".join(sorted(repr(x.name) for x in LIBRARIES if x.layouts))
        raise ValueError(f"source must be one of {sources}, but got {source!r}")
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a state_dict, but got {type(state).__name__}")

    # Each old key, with the entries that take its place.
    placed: dict[str, dict[str, Tensor]] = {}
    for layout in layouts:
        for prefix, tensors in _layers(state, layout):
            if fault := layout.fault(tensors):
                keys = ", ".join(prefix + name for name in tensors)
                raise ValueError(f"cannot place {keys} as a linear layer of {source}: {fault}")
            merged = zip(("weight", "bias"), layout.merge(tensors), strict=True)
            entries = {prefix + name: t.detach() for name, t in merged if t is not None}
            placed.update({prefix + name: {} for name in tensors})
            placed[prefix + layout.weight[0]] = entries
    if not placed:
        raise ValueError(
            f"found no linear layer of {source} among the keys {', '.join(map(str, state))}; "
            "check the source, and pass the state_dict itself if the checkpoint wraps one"
        )

    converted: OrderedDict[str, Any] = OrderedDict()
    for old_key, value in state.items():
        for key, entry in placed.get(old_key, {old_key: value}).items():
            if key in converted:
                raise ValueError(f"cannot place {old_key}: another entry has also become {key}")
            converted[key] = entry
    if hasattr(state, "_metadata"):  # module versions, which loading a norm layer consults
        converted._metadata = state._metadata  # type: ignore[attr-defined]
    if others := [str(key) for key in state if key not in placed]:
        warnings.warn(
            f"these keys belong to no linear layer of {source}, and were kept as they are: "
            + ", ".join(others),
            stacklevel=2,
        )
    return converted
