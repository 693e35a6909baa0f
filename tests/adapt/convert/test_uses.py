"""Blocks that a model keeps in containers are fused only where it calls them whole."""

import copy
import importlib.util

import pytest
import torch
from torch import nn

import cplx_kernels as ck
from tests.adapt.convert.test_conversion import linear

MODEL = """
class Model(nn.{base}):
    def forward(self, x):
        {body}
        return x
"""

WHOLE = [
    "x = self.blocks[0](x)",
    "for block in self.blocks: x = x + block(x)",
    "for i in range(len(self.blocks)): x = self.blocks[i](x)",
    "for i, block in enumerate(reversed(self.blocks[1:])): x = block(x) + i",
    "for i, (gain, block) in enumerate(zip([2, 3], self.blocks)): x = gain * block(x)",
    "x = sum(block(x) for block in self.blocks)",
    "rest = self.blocks; rest = rest[1:]; last = rest[-1]; x = last(x)",
    "if self.blocks is not None: x = self.blocks[0](x)",
]
INSIDE = [
    "x = self.blocks[0][0](x)",
    "x = self.blocks[-1][:-1](x)",
    "for block in self.blocks: x = block[1](block[0](x) + x)",
    "for layer, activation in self.blocks: x = activation(2 * layer(x))",
    "for i, block in enumerate(self.blocks): x = block[0](x)",
    "for pair in enumerate(self.blocks): x = pair[1][0](x)",
    "for block, gain in zip(self.blocks, [2, 3]): x = gain * block[0](x)",
    "x = sum(step(x) for block in self.blocks for step in block)",
    "first = self.blocks[0]; layer = first[0]; x = layer(x)",
    "x = (lambda blocks: blocks[0][0])(self.blocks)(x)",
    "x = next(self.blocks.children())[0](x)",
]
WHOLE_BY_NAME = [
    "x = self.blocks['a'](x) + self.blocks.b(x)",
    "for block in self.blocks.values(): x = block(x)",
    "for name, block in self.blocks.items(): x = block(x) * len(name.upper())",
]
INSIDE_BY_NAME = [
    "x = self.blocks['a'][0](x) + self.blocks['b'][0](x)",
    "x = self.blocks.a[0](x) + self.blocks.b[0](x)",
    "for block in self.blocks.values(): x = block[0](x)",
    "for name, block in self.blocks.items(): x = block[0](x)",
]


@pytest.fixture
def define(tmp_path):
    """A model with this body for a forward method, from a file as a user's would be."""

    def load(body, base="Module"):
        path = tmp_path / "model.py"
        path.write_text("from torch import nn" + MODEL.format(base=base, body=body))
        spec = importlib.util.spec_from_file_location("model", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.Model()

    return load


def blocks():
    # In double precision, since some of the models come near a pole of tanh.
    return [nn.Sequential(linear(dtype=torch.complex128), nn.Tanh()) for _ in range(2)]


@pytest.fixture
def check(same_function):
    def run(old, fused):
        same_function(ck.convert(copy.deepcopy(old)), old, dtype=torch.complex128)
        report = ck.conversion_report(old)
        assert {(e.swapped, e.activation) for e in report} == {(True, "tanh" if fused else None)}
        assert fused or all("than call it" in entry.reason for entry in report)

    return run


@pytest.mark.parametrize("body", WHOLE + INSIDE)
def test_blocks_in_a_list(define, check, body):
    model = define(body)
    model.blocks = nn.ModuleList(blocks())
    check(model, fused=body in WHOLE)


@pytest.mark.parametrize("body", WHOLE_BY_NAME + INSIDE_BY_NAME)
def test_blocks_in_a_dict(define, check, body):
    model = define(body)
    model.blocks = nn.ModuleDict(zip("ab", blocks(), strict=True))
    check(model, fused=body in WHOLE_BY_NAME)


@pytest.mark.parametrize(
    ("index", "fused"), [("[0]", True), ("[0][1]", True), ("[0][1][0]", False)]
)
def test_containers_in_containers(define, check, index, fused):
    model = define(f"x = self.stages{index}(x)")
    model.stages = nn.ModuleList([nn.Sequential(*blocks())])
    check(model, fused)


@pytest.mark.parametrize(("use", "fused"), [("block(x)", True), ("block[0](x)", False)])
def test_a_model_that_is_itself_the_container(define, check, use, fused):
    check(define(f"for block in self: x = {use}", base="ModuleList").extend(blocks()), fused)


@pytest.mark.parametrize(("use", "fused"), [("blocks", True), ("blocks[0][0]", False)])
def test_a_class_without_source(check, use, fused):
    namespace = {"nn": nn}
    exec(MODEL.format(base="Module", body=f"x = self.{use}(x)"), namespace)
    model = namespace["Model"]()
    model.blocks = nn.Sequential(*blocks())
    check(model, fused)


@pytest.mark.parametrize(
    ("body", "swapped"),
    [
        ("x = self.layers[0](x)", True),
        ("x = self.layers[0].fc_r(x.real) + x", False),
        ("for layer in self.layers: x = x * layer.fc_i.bias", False),
    ],
)
@pytest.mark.filterwarnings("ignore:new Parameters")
def test_a_peers_parts_reached_through_a_list(define, peer, same_function, body, swapped):
    old = define(body)
    old.layers = nn.ModuleList([peer("complexPyTorch.ComplexLinear")(5, 5)])
    assert ck.conversion_report(old)[0].swapped == swapped
    same_function(ck.convert(copy.deepcopy(old)), old)
