"""From an MLP to `Layer`s and back."""

import copy
import functools
import math

import numpy as np
import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._traits import ACTIVATIONS, activate, unpack
from cplx_mlp import storage
from cplx_mlp.canonical._layers import Layer
from cplx_mlp.canonical._symmetry import symmetry_of, without_biases
from cplx_mlp.model import MLP
from cplx_mlp.storage import Layer as Linear


def is_real(model: MLP) -> bool:
    return not model._linears[0].weight.is_complex()


def takes_real_data(model: MLP) -> bool:
    """Whether the model was trained on real data, and so refuses complex samples."""
    return model.encoding is not None and not model.encoding.shift.is_complex()


def array(tensor: Tensor) -> np.ndarray:
    """A complex128 copy."""
    return tensor.detach().cpu().to(torch.complex128).numpy(force=True).copy()


def _dtype(linear: Linear) -> torch.dtype:
    """Half-precision weights are taken as exact, and come back as float32."""
    return torch.promote_types(linear.weight.dtype, torch.float32)


def _activate(
    name: str, constants: tuple[float, ...], real: bool, z: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    name = "relu" if real and name == "zrelu" else name  # as the real twin has it
    parameter = torch.tensor(thresholds) if ACTIVATIONS[name].learnable else None
    y = activate(torch.tensor(z), name, constants, parameter)
    return array(y.real if real else y)


def check(model: MLP, role: str) -> None:
    if not isinstance(model, MLP):
        raise TypeError(f"{role} is a {type(model).__name__}; a cplx_mlp.MLP is needed")
    for name, parameter in model.named_parameters():
        if not parameter.isfinite().all():
            raise ValueError(f"{role} has non-finite values in {name}")
    try:
        model._check_encoding()
    except ValueError as error:
        raise ValueError(f"in {role}, {error}") from None


def read(model: MLP, *, complex_input: bool = False, add_biases: bool = False) -> list[Layer]:
    """Copy the weights out, and find each layer's symmetry.

    `complex_input` overrules what the model knows of its data. `add_biases` gives a model that
    has none biases of zero, and the symmetries that come with them.
    """
    check(model, "the model")
    linears = model._linears
    real, real_input = is_real(model), takes_real_data(model) and not complex_input
    has_biases = add_biases or all(linear.bias is not None for linear in linears)
    centre: complex = 0
    layers: list[Layer] = []
    for linear in linears:
        name, constants, parameter = unpack(linear.activation)
        output = len(layers) == len(linears) - 1
        symmetry = symmetry_of(name, constants, real=real, real_input=real_input, output=output)
        if parameter is not None and not isinstance(linear.activation, ck.nn.ModReLU):
            raise ValueError(
                f"the symmetries of {name!r} are not described where its coefficients are learnt, "
                "so the model cannot be put in canonical form, compared, aligned or merged"
            )
        weights = array(linear.weight)
        if symmetry.drops_imaginary and real_input:
            weights.imag = 0
        zeros = np.zeros(len(weights))
        rows = np.column_stack([weights, zeros if linear.bias is None else array(linear.bias)])
        # A bias may have been through a shift that its size no longer shows.
        bulk = abs(rows)
        bulk[:, -1] += math.pi * symmetry.periodic + abs(centre) * abs(weights).sum(axis=1)
        thresholds = zeros if parameter is None else zeros + array(parameter).real
        layer = Layer(
            rows=rows,
            bulk=bulk,
            storage=np.complex64 if _dtype(linear).to_real() == torch.float32 else np.complex128,
            thresholds=thresholds,
            activate=functools.partial(_activate, name, constants, real),
            symmetry=symmetry if has_biases else without_biases(symmetry),
            biased=add_biases or linear.bias is not None,
            tied=parameter is not None and parameter.numel() == 1 and bool(thresholds.any()),
        )
        layers.append(layer)
        real_input, centre = ACTIVATIONS[name].real_valued, symmetry.centre
    return layers


def _linear(layer: Layer, like: Linear, number: int) -> Linear:
    """An MLP has no empty layers, so one unit of zeros stands in where no unit is left."""
    dtype, device = _dtype(like), like.weight.device
    weights, bias, thresholds = (
        np.pad(values, [(0, size == 0) for size in values.shape])
        for values in (layer.weights, layer.bias, layer.thresholds)
    )

    limits, peaks = torch.finfo(dtype), abs(weights).max(axis=1)
    before = abs(array(like.weight)).max(axis=1).min()
    overflows = not all((abs(values) <= limits.max).all() for values in (weights, bias, thresholds))
    if overflows or ((peaks > 0) & (peaks < limits.tiny) & (before >= limits.tiny)).any():
        raise ValueError(
            f"the new weights of layer {number} are out of the range of {dtype}; "
            "convert the model to double precision first"
        )

    def stored(values: np.ndarray, dtype: torch.dtype = dtype) -> Tensor:
        tensor = torch.tensor(values if dtype.is_complex else values.real)
        return tensor.to(device, dtype).contiguous()

    state = {"weight": stored(weights)} | ({} if like.bias is None else {"bias": stored(bias)})
    activation = copy.deepcopy(like.activation)
    if isinstance(activation, ck.nn.ModReLU):
        features = 1 if activation.num_features == 1 else len(weights)
        activation = ck.nn.ModReLU(features, activation.initial_bias)
        activation.bias = torch.nn.Parameter(stored(thresholds[:features], dtype.to_real()))
    return storage.linear(state, activation, getattr(like, "precision", None))


def write(layers: list[Layer], like: MLP) -> MLP:
    """A new MLP with these weights, and all else from `like`. The random state is left alone."""
    linears = (
        _linear(layer, linear, number)
        for number, (layer, linear) in enumerate(zip(layers, like._linears, strict=True), 1)
    )
    return MLP.from_layers(linears, copy.deepcopy(like.encoding)).train(like.training)
