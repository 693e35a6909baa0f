"""`python -m cplx_kernels`, and the baselines that it shares with bench/."""

import os
import re
import subprocess
import sys

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels.__main__ import main
from cplx_kernels._cli.bench import cases, convolutions, results
from cplx_kernels._cli.check import Check, checks
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._ops.product import functions as functional
from cplx_kernels._runtime import backends, trust
from tests.oracle import assert_close

CPU = torch.device("cpu")


def test_check_passes_on_every_instruction_set(capsys):
    assert main(["check"]) == 0
    output = capsys.readouterr().out
    for name in backends.cpu_backends():
        assert int(re.search(rf"{name} on cpu: (\d+) of \1 ", output)[1]) >= 27


def test_every_public_op_has_a_check():
    public = [getattr(ck, name) for name in ck.__all__]
    ops = {op for op in public if getattr(op, "__module__", "").startswith("cplx_kernels._ops.")}
    assert len(ops) >= 25
    assert [op.__name__ for op in ops - {check.op for check in checks(CPU)}] == []


def test_a_route_that_gave_way_fails_the_check(capsys, monkeypatch):
    def op(x):
        trust.lost["the route"] = ""
        return x

    monkeypatch.setattr(trust, "lost", {})
    only = Check("copy", op, (trust.Random((3,)),))
    monkeypatch.setattr("cplx_kernels._cli.main.checks", lambda device: [only])
    assert main(["check"]) == 1
    assert "FAILED the route: a slower route stood in" in capsys.readouterr().out


@pytest.fixture
def faulty_linear(monkeypatch):
    linear = functional.linear
    monkeypatch.setattr(functional, "linear", lambda *a, **k: linear(*a, **k) * 1.0001)


@pytest.mark.usefixtures("faulty_linear")
def test_a_wrong_result_fails_the_check_and_is_not_timed(capsys):
    assert main(["check"]) == 1
    assert "FAILED relu" in capsys.readouterr().out
    assert main(["bench", "--shape", "4,5,6", "--device", "cpu"]) == 1
    assert "ours is off by 1.0e-04 at 4x5x6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("variables", "backend"),
    [
        ({"CPLX_KERNELS_CPU_ISA": "generic"}, "cpu-generic"),
        ({"CPLX_KERNELS_BACKEND": "reference"}, "reference"),
        ({"CPLX_KERNELS_BACKEND": "triton", "TRITON_INTERPRET": "1"}, "triton"),
    ],
)
def test_variables_choose_the_backend(variables, backend):
    if backend == "triton":
        pytest.importorskip("triton")
    code = "import torch, cplx_kernels as ck; print(ck.backend_for(torch.ones(1)))"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    assert output.decode().strip() == backend


def test_bench_prints_both_passes(capsys):
    arguments = "bench --shape 4,5,6 --shape 7x8x9 --activation abs --device cpu --seconds 0"
    assert main(arguments.split()) == 0
    output = capsys.readouterr().out
    assert (
        f"abs, forward plus backward, highest precision, on {backends.cpu_backends()[0]}" in output
    )
    assert (
        output.count("| 7x8x9 ") == output.count("vs naive") == output.count("geometric mean") == 2
    )
    assert re.findall(r"^(\w+)  +\w", output, re.M) == ["native", "naive", "vs", "error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 4,5", "need three positive integers"),
        ("--shape 4,0,5", "need three positive integers"),
        ("--shape 100000,100000,1", "over 268,435,456 elements"),
        ("--device tpu", "this machine has cpu"),
        ("--activation nope", "invalid choice: 'nope'"),
    ],
)
def test_bench_refuses_bad_arguments(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", *arguments.split()])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("real_input", [False, True])
def test_baselines_compute_our_values_and_gradients(activation, real_input):
    case = cases.Case(cases.Shape(9, 7, 5, real_input=real_input), activation, "highest", True, CPU)
    ours = case.call("ours")()
    for name in ("native", "naive", "augmented"):
        for theirs, expected in zip(case.call(name)(), ours, strict=True):
            assert_close(theirs, expected, 1e-5)


def test_speedups_are_ratios_of_times():
    def row(ours, native, naive):
        seconds = {"ours": ours, "native": native, "naive": naive}
        return results.Row("", "", "relu", "highest", False, "", False, 4 * 10**9, seconds, {})

    rows = [row(2, 4, 3), row(1, 8, 24)]
    assert (rows[0].gflops, rows[0].speedup("best")) == (2, 1.5)
    assert results.mean_speedup(rows, "native") == pytest.approx(4)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_baselines_of_convolutions_compute_our_values_and_gradients(channels_last, transposed):
    layer = convolutions.Convolution(
        "", (2, 3, 6, 7), 4, (3, 2), 2, 1, 1, transposed, channels_last
    )
    case = convolutions.ConvolutionCase(layer, "relu", "highest", True, CPU)
    ours = case.call("ours")()
    assert layer.flops == 8 * 72 * 2 * (42 if transposed else ours[0][0, 0].numel())
    for name in convolutions.BASELINES:
        for theirs, expected in zip(case.call(name)(), ours, strict=True):
            assert_close(theirs, expected, 1e-5)


def test_bench_times_convolutions(capsys, monkeypatch):
    monkeypatch.setattr(convolutions, "LAYERS", [convolutions.Convolution("", (2, 3, 9), 4, (3,))])
    assert main(["bench", "--convolutions", "--device", "cpu", "--seconds", "0"]) == 0
    output = capsys.readouterr().out
    assert output.count("| 2x3x9 to 4, 3 ") == output.count("vs augmented") == 2
