"""`to_real` on torch's own ops, the form of its programs, and its errors."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.export import Dim

import cplx_kernels as ck
from cplx_kernels._graph.real import portable
from tests.adapt.compare import sample
from tests.graph import programs
from tests.graph.real.shipping import (
    Call,
    assert_agrees,
    complex_nodes,
    in_onnxruntime,
    ops_of,
    trained,
)


def test_torchs_complex_ops_and_writes_to_slices_run_in_onnxruntime():
    steps = [*programs.STEPS, *programs.CALLS[:3]]
    model = Call(lambda a, b: [step(a, b) for step in steps])
    program = ck.to_real(model, (sample(*programs.SHAPE), sample(*programs.SHAPE)))
    run, _ = in_onnxruntime(program)
    assert_agrees(run, model, sample(*programs.SHAPE), sample(*programs.SHAPE))


def test_a_tiny_epsilon_reaches_onnxruntime():
    model = Call(lambda z: z / (z.abs() + 1e-8))
    run, _ = in_onnxruntime(ck.to_real(model, sample(3, 4)))
    assert_agrees(run, model, sample(3, 4).triu())


TRANSFORMS = Call(
    lambda z, x: [
        torch.fft.fft(z, 8, 1, "ortho"),
        torch.fft.ifft2(z),
        torch.fft.rfft2(x, norm="forward"),
        torch.fft.irfft(z, 9),
        torch.fft.irfft2(z),
        torch.fft.fftshift(torch.fft.fft(x), -1),
        torch.stft(x.flatten(1), 8, 4, window=torch.hann_window(8), return_complex=True),
        torch.istft(z.mT, 8, 4, window=torch.hann_window(8)),
    ]
)


@pytest.mark.parametrize("fft", ["native", "matmul"])
def test_ffts(fft):
    shapes = (({0: Dim.DYNAMIC},) * 2,)
    given = sample(2, 6, 5), torch.randn(2, 6, 5)
    program = ck.to_real(TRANSFORMS, given, dynamic_shapes=shapes, fft=fft)
    run, nodes = in_onnxruntime(program)
    assert ("DFT" in nodes) == bool(complex_nodes(program.graph)) == (fft == "native")
    assert_agrees(run, TRANSFORMS, sample(3, 6, 5), torch.randn(3, 6, 5))


def network():
    layers = nn.Sequential(
        ck.nn.Conv1d(2, 4, 3),
        ck.nn.BatchNorm1d(4, activation="relu"),
        nn.Conv1d(4, 4, 3, stride=2, dtype=torch.cfloat),
        ck.nn.BatchNorm1d(4),
        ck.nn.ConvTranspose1d(4, 2, 3),
    )
    return trained(layers, sample(8, 2, 12))


def test_norms_are_folded_and_layers_share_one_layout_at_any_length():
    model = network()
    program = ck.to_real(model, sample(2, 2, 12), dynamic_shapes=({0: Dim.AUTO, 2: Dim.AUTO},))
    run, nodes = in_onnxruntime(program)
    work = nodes[nodes.index("Conv") : nodes.index("ConvTranspose") + 1]
    assert work == ["Conv", "Relu", "Conv", "ConvTranspose"]
    assert_agrees(run, model, sample(3, 2, 21))


def test_dense_and_recurrent_layers_take_up_the_layout_of_convolutions():
    def step(down, gru, dense, up, x):
        z = down(x)
        z = up(dense(gru(z.reshape(1, len(z), -1))[0]).reshape(z.shape))
        return (z.imag * z.imag + 1e-3 + z.real * z.real).log1p(), z.real**2 + z.imag**2

    layers = ck.nn.GRU(15, 4, bidirectional=True), ck.nn.Linear(8, 15)
    model = Call(step, ck.nn.Conv1d(2, 3, 3), *layers, ck.nn.Conv1d(3, 2, 1))
    program = ck.to_real(model, sample(2, 2, 7))
    ops = ops_of(program)
    assert ops.count("permute") == 1  # That of the input.
    assert "select" not in ops
    assert_agrees(in_onnxruntime(program)[0], model, sample(2, 2, 7))


def test_log1p_keeps_its_digits_in_onnxruntime():
    sizes = torch.logspace(-30, 30, 601)
    x = torch.cat([sizes, -sizes[:300], torch.tensor([0, -1, -2, torch.inf])])
    (found,) = in_onnxruntime(ck.to_real(Call(torch.log1p), x.abs().clamp(0, 1)))[0](x)
    torch.testing.assert_close(found, x.log1p(), rtol=5e-7, atol=0, equal_nan=True)


def test_a_recurrent_layer_is_onnxs_own_and_its_state_may_be_nested():
    def step(lstm, x, state):
        y, (h, c) = lstm(x, state["lstm"])
        return y, {"lstm": (h, c)}

    def given(length):
        return sample(length, 2, 3), {"lstm": (sample(1, 2, 4), sample(1, 2, 4))}

    model, shapes = Call(step, ck.nn.LSTM(3, 4)), (({0: Dim.DYNAMIC}, {"lstm": (None, None)}),)
    run, nodes = in_onnxruntime(ck.to_real(model, given(5), dynamic_shapes=shapes))
    assert nodes.count("LSTM") == 1
    assert_agrees(run, model, *given(9))


def test_a_program_loads_and_compiles_without_this_package(tmp_path):
    model, x = network(), sample(2, 2, 12)
    program = ck.to_real(model, x)
    assert "convolution" in ops_of(program) or "conv1d" in ops_of(program)
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save([torch.view_as_real(x), torch.view_as_real(model(x).detach())], tmp_path / "case.pt")
    code = """
import sys, torch
sys.modules["cplx_kernels"] = None
program, (x, y) = torch.export.load("model.pt2"), torch.load("case.pt")
torch.testing.assert_close(program.module()(x), y)
package = torch._inductor.aoti_compile_and_package(program, package_path="compiled.pt2")
torch.testing.assert_close(torch._inductor.aoti_load_package(package)(x), y)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_model_is_not_changed():
    model = network()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    ck.to_real(model, sample(2, 2, 12))
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)


def test_an_op_with_no_real_form_is_named_with_the_users_line():
    class Mine(nn.Module):
        def forward(self, z):
            return torch.linalg.eigvals(z)

    with pytest.raises(RuntimeError, match=r"(?s)linalg_eig.*test_programs\.py"):
        ck.to_real(Mine().eval(), sample(3, 3))


def test_a_program_that_differs_from_its_model_is_refused():
    with pytest.raises(RuntimeError, match="differs from the model in output"):
        ck.to_real(Call(lambda z: z * torch.rand(4)), sample(3, 4))


def test_bad_arguments_are_named():
    model, x = network(), sample(2, 2, 12)
    with pytest.raises(ValueError, match="'native' or 'matmul'"):
        ck.to_real(model, x, fft="dft")
    with pytest.raises(TypeError, match="example_inputs"):
        ck.to_real(model, {"x": x})
    model[1].train()
    with pytest.raises(ValueError, match=r"'1' is in training mode.*model\.eval\(\)"):
        ck.to_real(model, x)


def test_an_axis_never_loses_its_freedom_in_silence(monkeypatch):
    def for_one_size(x, y):
        return (x * x + y * y).sqrt().reshape(2, int(x.shape[1]))

    monkeypatch.setitem(portable._SPELLINGS, torch.ops.aten.hypot.default, for_one_size)
    with pytest.raises(RuntimeError, match=r"axis 1 of \w+ cannot be dynamic"):
        ck.to_real(Call(torch.abs), sample(2, 6), dynamic_shapes=(({1: Dim.DYNAMIC},),))
