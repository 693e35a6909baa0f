"""Bad input gets an error that says what came and what is needed, on every path."""

import os
import subprocess
import sys

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import randn

ops = torch.ops.cplx_kernels
X, W, B = randn(4, 5), randn(3, 5), randn(3)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (ck.linear, (X, W.T), r"x has shape \[4, 5\] and weight has shape \[5, 3\], but they must"),
        (ck.linear, (X[0, 0], W), r"x has shape \[\]"),
        (ck.linear, (X, W[0]), r"weight has shape \[5\], but they must be .* \(out, in\)"),
        (ck.linear, (X, W, B[:2]), r"bias has shape \[2\] and weight has shape \[3, 5\]"),
        (ck.linear, (X.real, W.real), r"x and weight are both real \(torch.float32\)"),
        (ck.linear, (X.cdouble(), W), "x is torch.complex128 and weight is torch.complex64, but"),
        (ck.linear, (X, W, B.cdouble()), "bias is torch.complex128, but"),
        (ck.linear, (X.real.long(), W), "x is torch.int64, but must be complex64"),
        (ck.linear, (X.real.half(), W), "x is torch.float16, but must be complex64"),
        (ck.linear, (X, W.to("meta")), "x is on cpu and weight is on meta"),
        (
            ck.linear,
            (X, W, B, ck.nn.ModReLU(2)),
            r"shape \[2\], but must have shape \[1\] or \[3\]",
        ),
        (ck.linear, (X, W, B, ck.nn.ModReLU(device="meta")), "activation's bias is on meta"),
        (ck.matmul, (X, W), r"a has shape \[4, 5\] and b has shape \[3, 5\]"),
        (ck.matmul, (randn(2, 4, 5), randn(3, 5, 3)), r"\[2, 4, 5\] and b has shape \[3, 5, 3\]"),
        (
            ck.matmul,
            (X, W.T, randn(4, 3)),
            r"bias has shape \[4, 3\] and product has shape \[4, 3\]",
        ),
        (ck.matmul, (X, W.T, randn(2, 1, 3)), r"bias has shape \[2, 1, 3\]"),
        (ck.grouped_linear, (X, W[None]), r"x has shape \[4, 5\] and weight has shape \[1, 3, 5\]"),
        (ck.grouped_linear, (X[:1], W[None], B), r"bias has shape \[3\]"),
        (ck.modewise_linear, (randn(2, 3, 4), randn(3, 2, 1)), r"\[2, 3, 4\] and .* \[3, 2, 1\]"),
        (ck.modewise_linear, (X, W), r"x has shape \[4, 5\] and weight has shape \[3, 5\]"),
    ],
)
def test_tensors_that_do_not_fit(backend, function, arguments, message):
    with pytest.raises(RuntimeError, match=message):
        function(*arguments)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ck.linear(X, W, B, "ReLU"), ValueError, "unknown activation 'ReLU'; choose from"),
        (lambda: ck.linear(X, W, B, "modrelu"), ValueError, r"pass ck\.nn\.ModReLU"),
        (lambda: ck.linear(X, W, B, torch.nn.ReLU()), TypeError, r"ck\.nn\.CReLU applies it"),
        (lambda: ck.linear(X, W, B, torch.sin), TypeError, "a name or a module, but got builtin"),
        (lambda: ck.linear(X, W, B, ck.nn.Activation()), NotImplementedError, "define forward"),
        (lambda: ck.linear(X, W, precision="low"), ValueError, "unknown precision 'low'; choose"),
        (lambda: ck.linear(X.tolist(), W), TypeError, "x must be a tensor, but got list"),
        (lambda: ck.linear(X, None), TypeError, "weight must be a tensor, but got NoneType"),
        (lambda: ck.linear(X, W, True), TypeError, "bias must be a tensor, but got bool"),
        (lambda: ck.nn.Linear(2, 2, activation="x"), ValueError, "unknown activation 'x'"),
        (lambda: ck.nn.Linear(2, 2, precision="x"), ValueError, "unknown precision 'x'"),
        (lambda: ck.nn.Linear(2, 2, dtype=torch.float32), ValueError, "but got torch.float32"),
        (lambda: ck.nn.Softshrink(-1), ValueError, "lambd must not be negative"),
        (lambda: ck.nn.GELU("tanh"), ValueError, "approximate must be 'none'"),
        (lambda: ck.nn.LeakyReLU(torch.nn.Parameter(B.real[0])), TypeError, "not be trained"),
        (lambda: ck.nn.ModReLU(4, dim=2)(X), RuntimeError, r"axis 2, but .* shape \[4, 5\]"),
        (lambda: ck.nn.ModReLU(5, dim=0)(X), RuntimeError, r"\[1\] or \[4\], for axis 0"),
        (lambda: ck.nn.Gabor(float("nan")), ValueError, "omega must be finite"),
    ],
)
def test_wrong_names_and_types(backend, call, error, message):
    with pytest.raises(error, match=message):
        call()


def product(x=X, w=W, bias=None, parameter=None, name="identity", constants=(), keep_z=False):
    return ops._product(x, w, bias, parameter, name, constants, "highest", 0, 0, 0, keep_z)


def backward(grad=X, saved=X, parameter=None, name="tanh"):
    return ops._activation_backward(grad, saved, parameter, name, [], False, True, True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.linear(X, W, B, "nope"), "unknown activation 'nope'"),
        (lambda: ops.linear(X, W, B, "gabor"), "takes 2 constants, but got 0"),
        (lambda: ops.linear(X, W, B, "modrelu"), "needs a parameter"),
        (lambda: ops.linear(X, W, B, "relu", [], B.real), "takes no parameter"),
        (lambda: ops.linear(X, W, B, "modrelu", [], B), "must be real; ck.cast"),
        (lambda: ops.linear(X, W, precision="low"), "unknown precision 'low'"),
        (lambda: ops.linear(X.to_sparse(), W), "x is sparse or nested"),
        (lambda: product(w=W.T), r"w has shape \[5, 3\]"),
        (lambda: product(x=X[None].expand(2, 4, 5), w=W[None]), r"x has shape \[2, 4, 5\]"),
        (lambda: product(bias=B[:2]), r"bias has shape \[2\], but must have shape \[3\]"),
        (lambda: product(bias=B.real), "bias is torch.float32, but must be torch.complex64"),
        (lambda: product(parameter=B.real[:1], name="modrelu"), r"parameter has shape \[1\]"),
        (lambda: product(name="real", keep_z=True), "keep_z must be false"),
        (lambda: backward(grad=W), r"grad has shape \[3, 5\] and saved has shape \[4, 5\]"),
        (lambda: backward(grad=X.real), "grad is torch.float32"),
        (lambda: backward(name="identity"), "has no backward pass"),
        (lambda: backward(parameter=B.real, name="modrelu"), r"must have shape \[5\]"),
        (lambda: ops._modewise(X, W, "highest", 0, 0, 0), r"a has shape \[4, 5\] and b"),
    ],
)
def test_raw_ops(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("variable", ["CPLX_KERNELS_BACKEND", "CPLX_KERNELS_CPU_ISA"])
def test_misspelt_variables(variable):
    command = [sys.executable, "-c", "import cplx_kernels"]
    result = subprocess.run(
        command, env={**os.environ, variable: "cuda"}, capture_output=True, text=True
    )
    assert f"{variable} is 'cuda', but must be one of" in result.stderr
