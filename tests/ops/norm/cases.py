"""Layers with trained-looking parameters, and the textbook's way to compute them."""

import copy

import torch

import cplx_kernels as ck
from tests.oracle import assert_close, randn, widen


def correlated(*shape, device="cpu"):
    """Values whose two parts have different spreads, a correlation and a mean."""
    x = randn(*shape)
    return torch.complex(2 * x.real + 0.5, x.real + 0.7 * x.imag - 1).to(device)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def trained(layer, device="cpu"):
    with torch.no_grad():
        for parameter in layer.parameters(recurse=False):
            parameter.add_(0.2 * torch.randn_like(parameter))
    return layer.to(device)


def whitened(sets, eps, whiten):
    """Normalise each row of a complex matrix, by the eigenvectors of its covariance."""
    pairs = torch.view_as_real(sets - sets.mean(1, keepdim=True))
    covariance = pairs.mT @ pairs / sets.shape[1] + eps * torch.eye(2, dtype=pairs.dtype)
    if not whiten:
        return pairs * covariance.diagonal(0, 1, 2).rsqrt()[:, None]
    values, vectors = torch.linalg.eigh(covariance)
    return pairs @ vectors @ values.rsqrt().diag_embed() @ vectors.mT


def textbook(layer, x):
    """What a layer gives in training, computed with none of the library's norm code."""
    x = x.to(torch.complex128).resolve_conj()
    if isinstance(layer, ck.nn.RMSNorm):
        axes = tuple(range(-len(layer.normalized_shape), 0))
        z = x * ((x * x.conj()).real.mean(axes, keepdim=True) + layer.eps).rsqrt()
        z = z if layer.weight is None else z * layer.weight
        return z if layer.activation is None else layer.activation(z)
    if isinstance(layer, ck.nn.LayerNorm):
        sets = x.reshape(-1, torch.Size(layer.normalized_shape).numel())
        pairs = whitened(sets, layer.eps, layer.whiten).reshape(*x.shape, 2)
    elif isinstance(layer, ck.nn.GroupNorm):
        sets = x.reshape(len(x) * layer.num_groups, -1)
        pairs = whitened(sets, layer.eps, layer.whiten).reshape(*x.shape, 2).movedim(1, -2)
    else:
        first = x.transpose(0, 1)
        pairs = whitened(first.flatten(1), layer.eps, layer.whiten)
        pairs = pairs.reshape(*first.shape, 2).movedim(0, -2)
    if layer.weight is not None:
        matrices = layer.weight if layer.whiten else layer.weight.diag_embed()
        pairs = (matrices @ pairs[..., None])[..., 0]
    z = torch.view_as_complex(pairs.contiguous())
    z = z if layer.bias is None else z + layer.bias
    if layer.activation is not None:
        with_features_last = copy.copy(layer.activation)
        with_features_last.dim = -1
        z = with_features_last(z)
    return z if isinstance(layer, ck.nn.LayerNorm) else z.movedim(-1, 1)


def widened(layer):
    return ck.cast(copy.deepcopy(layer).cpu(), torch.complex128)


def assert_layer_matches(layer, x, limit=3e-6, definition=textbook):
    """Check the output, and the gradients of the input and of every parameter."""
    x = x.detach().requires_grad_()
    wide_layer, wide_x = widened(layer), widen(x)
    actual, expected = layer(x), definition(wide_layer, wide_x)
    assert_close(actual, expected, limit)
    grad = torch.empty_like(actual).copy_(torch.randn(actual.shape, dtype=actual.dtype))
    ours = torch.autograd.grad(actual, [x, *layer.parameters()], grad)
    theirs = torch.autograd.grad(expected, [wide_x, *wide_layer.parameters()], widen(grad))
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b, limit)
