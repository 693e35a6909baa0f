"""Finding the activation that each layer's output goes into, by watching a call of the model."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from cplx_kernels._ops.activation.fusion import Activation

#: torch's functions, and so its modules, that have the name of our activation.
_FUNCTIONS = {"tanh", "relu", "leaky_relu", "gelu", "sin"}
#: These pass values on as they are. Dropout is off.
_MOVES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("permute", "transpose", "swapaxes", "movedim", "t", "T", "mT", "flip", "roll"),
    *("__getitem__", "narrow", "select", "chunk", "split", "unbind", "cat", "concat", "stack"),
    *("expand", "repeat", "contiguous", "clone", "detach", "to", "type", "pixel_shuffle"),
    *("dropout", "dropout1d", "dropout2d", "dropout3d"),
}


class Follower(NamedTuple):
    activation: Activation | str
    #: Whether the output gets there with the values that it had.
    direct: bool


class _Tracker(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.followers: dict[nn.Module, Follower] = {}
        #: For a tensor, the layers that it comes from, and whether directly. Tensors hash by id.
        self._sources: dict[Tensor, dict[nn.Module, bool]] = {}
        #: What layers and our activations do inside is not followed.
        self._depth = 0

    def _sources_of(self, inputs: object) -> dict[nn.Module, bool]:
        tensors = [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]
        return {k: v for tensor in tensors for k, v in self._sources.get(tensor, {}).items()}

    def _arrive(self, inputs: object, activation: Activation | str) -> None:
        for layer, direct in self._sources_of(inputs).items():
            if layer not in self.followers or direct > self.followers[layer].direct:
                self.followers[layer] = Follower(activation, direct)

    def enter(self, module: nn.Module, args: object, kwargs: object) -> None:
        if isinstance(module, Activation) and not self._depth:
            self._arrive((args, kwargs), module)
        self._depth += 1

    def leave(self, module: nn.Module, args: object, output: Tensor) -> None:
        self._depth -= 1
        if not isinstance(module, Activation):
            self._sources[output] = {module: True}

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if self._depth:
            return result
        # Reading a property arrives as its `__get__`.
        name = getattr(func.__self__ if func.__name__ == "__get__" else func, "__name__", "")  # type: ignore[attr-defined]
        sources = self._sources_of((args, kwargs))
        if name.rstrip("_") in _FUNCTIONS:
            self._arrive((args, kwargs), name.rstrip("_"))
            sources = {}
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor):
                self._sources[leaf] = {k: v and name in _MOVES for k, v in sources.items()}
        return result


def followers_of(
    layers: Collection[nn.Module], model: nn.Module, batch: Tensor
) -> dict[nn.Module, Follower]:
    """For each layer, the first activation that its output reaches before any other layer."""
    tracker = _Tracker()
    with ExitStack() as hooks:
        for module in model.modules():
            if module in layers or isinstance(module, Activation):
                enter = module.register_forward_pre_hook(tracker.enter, with_kwargs=True)
                hooks.enter_context(enter)
                hooks.enter_context(module.register_forward_hook(tracker.leave))
        with tracker:
            model(batch)
    return tracker.followers
