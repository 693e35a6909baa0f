"""Every layer of `ck.nn`. A family is one model, since each export has a fixed cost."""

import pytest
import torch
from torch.export import Dim

import cplx_kernels as ck
from tests.adapt.compare import sample
from tests.graph.real.layers import FAMILIES
from tests.graph.real.shipping import Call, assert_agrees, in_onnxruntime, trained


def inputs_of(rows, batch):
    def one(shape):
        if shape == "field":
            return torch.randn(batch, 4, 6, 5)
        return torch.randint(5, (batch, 3)) if shape == "indices" else sample(batch, *shape)

    return tuple([one(shape) for shape in row[3:]] for row in rows)


def side_by_side(rows):
    layers = [getattr(ck.nn, name)(*arguments, **options) for name, arguments, options, *_ in rows]

    def apply(*given):
        return [layer(*x) for layer, x in zip(given[: len(rows)], given[len(rows) :], strict=True)]

    return trained(Call(apply, *layers), *inputs_of(rows, 8))


def test_the_table_has_every_layer():
    named = {row[0] for rows in FAMILIES.values() for row in rows}
    assert named == set(ck.nn.__all__) - {"Activation", "functional"}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_runs_in_onnxruntime_at_another_batch_size(family):
    rows = FAMILIES[family]
    model, batch = side_by_side(rows), Dim.DYNAMIC
    shapes = (tuple([{0: batch}] * len(row[3:]) for row in rows),)
    program = ck.to_real(model, inputs_of(rows, 2), dynamic_shapes=shapes)
    run, _ = in_onnxruntime(program)
    for size in (1, 5):
        assert_agrees(run, model, *inputs_of(rows, size))
