"""Every module that `accelerate` knows has a real form, whether it was accelerated or not."""

import copy

import pytest
import torch

import cplx_kernels as ck
from tests.adapt.cases import EVERY
from tests.adapt.compare import sample
from tests.graph.real.shipping import Call, assert_agrees, complex_nodes, trained

LIBRARIES = sorted({case[0].partition(".")[0] for case in EVERY})


def inputs_of(cases):
    return [torch.randn(s[1:]) if s[0] == "real" else sample(*s) for *_, s in cases]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_modules_become_real(make, library, accelerated):
    cases = list({case[0]: case for case in EVERY if case[0].startswith(f"{library}.")}.values())

    def side_by_side(*given):
        return [layer(x) for layer, x in zip(given[: len(cases)], given[len(cases) :], strict=True)]

    old = trained(Call(side_by_side, *[make(*case[:3]) for case in cases]), *inputs_of(cases))
    model = ck.accelerate(copy.deepcopy(old)) if accelerated else old
    program = ck.to_real(model, inputs_of(cases), fft="matmul")
    assert not complex_nodes(program.graph)
    assert_agrees(program.module(), old, *inputs_of(cases))


@pytest.mark.parametrize("accelerated", [False, True])
def test_a_neural_operator_takes_any_batch(make, accelerated):
    old = make("neuralop.models.FNO", ((4, 4), 1, 1, 4), {"n_layers": 1}).eval()
    model = ck.accelerate(copy.deepcopy(old)) if accelerated else old
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = ck.to_real(model, torch.randn(2, 1, 8, 8), dynamic_shapes=shapes)
    assert_agrees(program.module(), old, torch.randn(3, 1, 8, 8))
