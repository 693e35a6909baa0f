import random

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_matches, randn

SIZES = {"a": 3, "b": 2, "c": 17, "d": 4, "e": 1, "f": 5}


def definition(equation):
    return lambda *given: torch.einsum(equation, *[x.to(torch.complex128) for x in given])


def check(equation, shapes, real=()):
    given = [randn(*s, real=i in real).requires_grad_() for i, s in enumerate(shapes)]
    assert_matches(lambda *x: ck.einsum(equation, *x), definition(equation), *given, limit=5e-6)


@pytest.mark.parametrize(
    "equation",
    [
        "ad,df->af",
        "adc,dfc->afc",  # Per mode.
        "adbc,df->afbc",
        "cbd,bdf->cbf",  # Grouped.
        "bad,bdf->baf",
        "add,df->af",  # A diagonal.
        "ad,fd",
        "abd,df,fc->ac",
        "ad,ad->a",
    ],
)
def test_each_kind_of_product(backend, equation):
    shapes = [[SIZES[c] for c in labels] for labels in equation.partition("->")[0].split(",")]
    given = [randn(*shape, device=backend).requires_grad_() for shape in shapes]
    assert_matches(lambda *x: ck.einsum(equation, *x), definition(equation), *given, limit=5e-6)


@pytest.mark.parametrize("seed", range(60))
def test_random_equations(seed):
    draw = random.Random(seed)
    inputs = ["".join(draw.choices("abcdef", k=draw.randint(1, 4))) for _ in range(2 + seed % 2)]
    present = sorted(set("".join(inputs)))
    output = "".join(draw.sample(present, draw.randint(1, len(present))))
    shapes = [[SIZES[c] for c in labels] for labels in inputs]
    check(f"{','.join(inputs)}->{output}", shapes, real=[seed % 5])


def test_ellipses_and_broadcasting():
    check("...i,...io->...o", [(2, 3, 4), (3, 4, 5)])
    check("bi,bio->bo", [(3, 4), (1, 4, 5)])


def test_an_activation_follows():
    x, w = randn(3, 4, 6).requires_grad_(), (randn(4, 5, 6) / 8).requires_grad_()
    assert_matches(
        lambda x, w: ck.einsum("bix,iox->box", x, w, activation="tanh"),
        lambda x, w: torch.einsum("bix,iox->box", x, w).tanh(),
        x,
        w,
    )


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="equation must be a string"):
        ck.einsum(randn(2), randn(2))
    with pytest.raises(RuntimeError, match="must be complex"):
        ck.einsum("i,i", torch.ones(2), torch.ones(2))
    with pytest.raises(RuntimeError, match="broadcast"):
        ck.einsum("ij,jk->ik", randn(2, 3), randn(4, 5))
